"""Regret of `tunefleet replay` on the recorded H100 landscapes, as recorded and disguised."""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from search import landscapes  # noqa: E402

TUNEFLEET = ROOT / "build" / "tunefleet"
CAMPAIGNS = {
    "ten": (landscapes.FOUR_SHAPES + landscapes.SIX_SHAPES, [64, 128, None]),
    "first": (landscapes.FIRST_FIVE, [64, 128]),
    "second": (landscapes.SECOND_FIVE, [64, 128]),
    "moe": (["other/moe"], [32, 64]),
    "lora-shrink": (["other/lora-shrink"], [32, 64]),
    "lora-expand": (["other/lora-expand"], [32, 64]),
}


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def replay(path, rows, *flags):
    before = children_cpu_seconds()
    command = [TUNEFLEET, "replay", path, "--json", *flags]
    result = json.loads(subprocess.check_output(command))
    cpu_seconds = children_cpu_seconds() - before
    regret, worst = landscapes.score(rows, result["winners"])
    simulated = result["compile_seconds"], result["measure_seconds"], result["wall_seconds"]
    return result["binaries"], regret, worst, *simulated, cpu_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to replay.")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--shapes", choices=CAMPAIGNS, nargs="+", default=list(CAMPAIGNS))
    parser.add_argument("--disguise", action="store_true", help="differently for each seed")
    parser.add_argument("--prior-from", choices=CAMPAIGNS, help="start from a prior of these")
    args, flags = parser.parse_known_args()
    if args.prior_from:
        prior = Path(tempfile.mkdtemp(), "prior.json")
        files = map(landscapes.path_of, CAMPAIGNS[args.prior_from][0])
        subprocess.run([TUNEFLEET, "replay", *files, "--write-prior", prior], check=True)
        flags += ["--prior", prior]
    print("| shapes | budget | binaries | regret | worst cell ", end="")
    print("| compiling, s | measuring, s | start to end, s | replay, CPU s |")
    print("|---" * 9 + "|")
    for name in args.shapes:
        shapes, budgets = CAMPAIGNS[name]
        recorded = landscapes.read_rows(shapes)
        runs = {budget: [] for budget in budgets}
        for seed in range(args.seeds):
            rows = landscapes.disguise(recorded, seed) if args.disguise else recorded
            with tempfile.TemporaryDirectory() as folder:
                path = landscapes.write_rows(Path(folder, "landscape.csv"), rows)
                for budget in budgets:
                    limit = [f"--budget={budget}"] if budget else []
                    runs[budget].append(replay(path, rows, f"--seed={seed}", *limit, *flags))
        for budget, results in runs.items():
            medians = map(statistics.median, zip(*results, strict=True))
            figures = "{:.0f} | {:.4f} | {:.3f} | {:.0f} | {:.1f} | {:.1f} | {:.1f}"
            print(f"| {name} | {budget or 'none'} | {figures.format(*medians)} |", flush=True)


if __name__ == "__main__":
    main()
