"""A real coordinator and PostgreSQL, serving `simulated_fleet`."""

import contextlib
import csv
import functools
import gzip
import os
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psycopg
from cluster import Cluster
from harness import BUILD, ROOT, wait_until
from postgres import Postgres

LANDSCAPES = sorted((ROOT / "tests" / "data" / "landscapes").glob("*.csv.gz"))
KERNEL = ROOT / "tests" / "bench" / "recorded-gemm"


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
        self.coordinator.wait_for("listening on")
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
