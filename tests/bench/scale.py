"""Cluster benchmarks, on simulated workers that replay recorded landscapes (docs/scale.md)."""

import argparse
import contextlib
import csv
import functools
import gzip
import os
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(TESTS))
os.environ.setdefault("TUNEFLEET_BUILD", str(TESTS.parent / "build"))

import psycopg  # noqa: E402
from cluster import Cluster  # noqa: E402
from harness import BUILD, wait_until  # noqa: E402
from postgres import Postgres  # noqa: E402

LANDSCAPES = sorted((TESTS / "data" / "landscapes").glob("*.csv.gz"))
KERNEL = TESTS / "bench" / "recorded-gemm"
FIFTEEN_BATCHES = "1,2,4,8,16,32,48,64,128,256,512,1024,2048,3072,4096"
BUDGET, HOST_CARDS, HOST_SLOTS = 192, 4, 16


@functools.cache
def true_times(path):
    """{M: {config's values by name: microseconds}}"""
    times = {}
    with gzip.open(path, "rt") as file:
        rows = csv.reader(file)
        header = next(rows)
        status, true_us = header.index("status"), header.index("true_us")
        for row in rows:
            if row[status] == "ok":
                config = frozenset(zip(header[3:status], map(int, row[3:status]), strict=True))
                times.setdefault(int(row[2]), {})[config] = float(row[true_us])
    return times


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@dataclass
class Outcome:
    seconds: float
    cells: int
    trials: int
    regret: float
    coordinator_seconds: float
    megabytes: float
    breakdown: dict


class Bench:
    """One campaign, on a fresh database and hosts with empty caches."""

    def __init__(self, cluster, connection, landscapes):
        self.cluster, self.connection, self.landscapes = cluster, connection, landscapes
        self.coordinator = cluster.start_coordinator()

    def value(self, statement):
        return self.connection.execute(statement).fetchone()[0]

    def start_fleet(self, hosts, cards, slots):
        cluster = self.cluster
        command = [BUILD / "simulated_fleet", cluster.endpoint, cluster.keys / "worker.key"]
        cluster.spawn("fleet", [*command, hosts, cards, slots, *self.landscapes])
        wait_until(lambda: self.value("SELECT to_regclass('cards')"))
        ready = "SELECT count(*) FROM cards WHERE state = 'ready'"
        wait_until(lambda: self.value(ready) == hosts * cards)

    def submit(self, copies, *flags):
        names = [path.name.split(".")[0] for path in self.landscapes]
        shapes = [f"--shape={name},copy={copy}" for name in names for copy in range(copies)]
        self.cluster.submit("--kernel", KERNEL, *shapes, *flags)

    def regret(self):
        ratios = []
        winners = """SELECT problem, batch, config FROM release_entries
                     JOIN cells ON cells.id = cell_id JOIN problems ON problems.id = problem_id
                     JOIN configs ON configs.id = config_id"""
        for problem, batch, config in self.connection.execute(winners):
            path = self.landscapes[0].with_name(f"{problem['N']}x{problem['K']}.csv.gz")
            times = true_times(path)[batch]
            ratios.append(times[frozenset(config.items())] / min(times.values()))
        assert len(ratios) == self.value("SELECT count(*) FROM job_cells")
        return statistics.geometric_mean(ratios)

    def finish(self):
        while self.value("SELECT state FROM campaigns") == "running":
            assert self.coordinator.poll() is None
            time.sleep(0.5)
        assert self.value("SELECT state FROM campaigns") == "done"
        # The row's own times would be those at which its transactions began.
        elapsed = """SELECT extract(epoch FROM pg_xact_commit_timestamp(xmin) - created_at)
                     FROM campaigns"""
        return Outcome(
            seconds=float(self.value(elapsed)),
            cells=self.value("SELECT count(*) FROM job_cells"),
            trials=self.value("SELECT count(*) FROM trials"),
            coordinator_seconds=cpu_seconds(self.coordinator),
            megabytes=peak_megabytes(self.coordinator),
            regret=self.regret(),
            breakdown=self.value("SELECT progress -> 'seconds' FROM campaigns"),
        )


@contextlib.contextmanager
def fleet(hosts, cards, slots, landscapes=LANDSCAPES):
    server = Postgres(durable=True, settings="-c track_commit_timestamp=on")
    try:
        database = server.new_database()
        with (
            tempfile.TemporaryDirectory() as folder,
            psycopg.connect(database, autocommit=True) as connection,
            Cluster(Path(folder), database) as cluster,
        ):
            bench = Bench(cluster, connection, landscapes)
            bench.start_fleet(hosts, cards, slots)
            yield bench
    finally:
        server.remove()


def rack(cards):
    return fleet(max(1, cards // HOST_CARDS), min(cards, HOST_CARDS), HOST_SLOTS)


def report(label, outcome, more=""):
    parts = sorted(outcome.breakdown.items(), key=lambda part: -part[1])
    print(
        f"{label}: {outcome.cells} cells in {outcome.seconds:.1f} s, {outcome.trials} trials, "
        f"regret {outcome.regret:.4f}, coordinator {outcome.coordinator_seconds:.1f} CPU-s and "
        f"{outcome.megabytes:.0f} MB{more}\n    "
        + ", ".join(f"{name} {seconds:.1f} s" for name, seconds in parts),
        flush=True,
    )


def scaling(options):
    first = None
    for cards in options.cards:
        with rack(cards) as bench:
            bench.submit(options.copies, f"--budget={BUDGET}", f"--seed={options.seed}")
            outcome = bench.finish()
        first = first or outcome
        report(f"{cards} cards", outcome, f", {first.seconds / outcome.seconds:.1f}x")


def throughput(options):
    with fleet(256, 1, HOST_SLOTS) as bench:
        bench.submit(options.copies, f"--budget={4 * BUDGET}", f"--seed={options.seed}")
        outcome = bench.finish()
        kept = bench.value("SELECT count(*) FROM workers WHERE state = 'active'")
        expired = bench.value("SELECT count(*) FROM tasks WHERE state = 'expired'")
    rate = outcome.trials / outcome.seconds
    report(f"{kept} workers", outcome, f", {rate:.0f} trials/s, {expired} leases expired")


def growth(options):
    for copies in (1, 10):
        with rack(8) as bench:
            flags = [f"--budget={BUDGET}", f"--seed={options.seed}"]
            bench.submit(copies, f"--batch-sizes={FIFTEEN_BATCHES}", *flags)
            report("8 cards", bench.finish())


def restart(options):
    """Kills the coordinator early and late in the search, and in the finals."""
    binaries = "SELECT coalesce((progress ->> 'binaries')::int, 0) >= {} FROM campaigns"
    moments = {
        "a third of the search": binaries.format(BUDGET // 3),
        "two thirds of the search": binaries.format(2 * BUDGET // 3),
        "the finals": "SELECT count(*) > 0 FROM decisions",
    }
    with rack(32) as bench:
        bench.submit(options.copies, f"--budget={BUDGET}", f"--seed={options.seed}")
        for moment, reached in moments.items():
            wait_until(functools.partial(bench.value, reached))
            bench.coordinator.kill()
            bench.coordinator.wait()
            trials = bench.value("SELECT count(*) FROM trials")
            now = bench.value("SELECT now()")
            began = time.monotonic()
            bench.coordinator = bench.cluster.start_coordinator()
            fresh = f"""SELECT count(*) FROM tasks WHERE leased_at > '{now}' AND state = 'done'
                        AND NOT calibration"""
            wait_until(functools.partial(bench.value, fresh))
            seconds = time.monotonic() - began
            print(f"killed at {moment}, {trials} trials: a new task is done after {seconds:.1f} s")
        report("32 cards, and the last coordinator", bench.finish())


def main():
    benchmarks = {run.__name__: run for run in (scaling, throughput, growth, restart)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--copies", type=int, default=10, help="shapes for each landscape")
    parser.add_argument("--cards", type=int, nargs="+", default=[1, 8, 32], help="for scaling")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"Simulated workers; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", flush=True)
    benchmarks[options.benchmark](options)


if __name__ == "__main__":
    main()
