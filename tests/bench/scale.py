"""Cluster benchmarks, on simulated workers that replay recorded landscapes (docs/figures.md)."""

import argparse
import functools
import os
import statistics
import sys
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(TESTS))
os.environ.setdefault("TUNEFLEET_BUILD", str(TESTS.parent / "build"))

from bench.recorded_campaign import fleet  # noqa: E402
from harness import wait_until  # noqa: E402

FIFTEEN_BATCHES = "1,2,4,8,16,32,48,64,128,256,512,1024,2048,3072,4096"
BUDGET, HOST_CARDS, HOST_SLOTS = 192, 4, 16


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
        outcomes = []
        for seed in range(options.seed, options.seed + options.runs):
            with rack(cards) as bench:
                bench.submit(options.copies, f"--budget={BUDGET}", f"--seed={seed}")
                outcomes.append(bench.finish())
            report(f"{cards} cards, seed {seed}", outcomes[-1])
        seconds = statistics.median(outcome.seconds for outcome in outcomes)
        regret = statistics.median(outcome.regret for outcome in outcomes)
        first = first or seconds
        print(
            f"{cards} cards, medians: {seconds:.1f} s, {first / seconds:.1f}x, regret {regret:.4f}"
        )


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
    parser.add_argument("--runs", type=int, default=3, help="seeds to try, for scaling")
    options = parser.parse_args()
    print(f"Simulated workers; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", flush=True)
    benchmarks[options.benchmark](options)


if __name__ == "__main__":
    main()
