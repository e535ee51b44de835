"""tunefleet's search beside random search and Kernel Tuner's, on T4 files.

Run it with a Python that has `kernel_tuner==1.4.0`. Kernel Tuner runs in its simulation mode with
its default settings, one evaluation at a time, and sees the very time by which it is scored.
"""

import argparse
import gzip
import json
import random
import statistics
import subprocess
import tempfile
import warnings
from pathlib import Path

import kernel_tuner
import numpy

TUNEFLEET = Path(__file__).resolve().parents[2] / "build" / "tunefleet"
EVALUATIONS = [100, 200]


class Space:
    def __init__(self, path, folder):
        self.path = path
        with (gzip.open if path.suffix == ".gz" else open)(path) as file:
            results = json.load(file)["results"]
        self.names = list(results[0]["configuration"])
        self.times = {
            self.key(result["configuration"]): result["measurements"][0]["value"]
            if result["invalidity"] == "correct"
            else None
            for result in results
        }
        self.values = {
            name: sorted({key[i] for key in self.times}) for i, name in enumerate(self.names)
        }
        self.cache = Path(folder, "cache.json")
        self.write_cache()

    def key(self, config):
        return tuple(config[name] for name in self.names)

    def regret(self, config):
        return self.times[self.key(config)] / min(filter(None, self.times.values()))

    def write_cache(self):
        # Kernel Tuner's Bayesian search overflows on a failure, so it sees the slowest time there.
        slowest = max(filter(None, self.times.values()))
        entries = {}
        for key, time in self.times.items():
            config = dict(zip(self.names, key, strict=True))
            entries[",".join(map(str, key))] = {**config, "time": time or slowest}
        cache = {
            "device_name": "recorded",
            "kernel_name": "recorded",
            "problem_size": [1],
            "tune_params_keys": self.names,
            "tune_params": self.values,
            "objective": "time",
            "cache": entries,
        }
        self.cache.write_text(json.dumps(cache, indent=0))


def run_tunefleet(space, strategy, evaluations, seed):
    flags = [f"--search={strategy}", f"--budget={evaluations}", f"--seed={seed}", "--json"]
    result = json.loads(subprocess.check_output([TUNEFLEET, "replay", space.path, *flags]))
    assert len(result["evaluated"]) <= evaluations
    return space.regret(result["winners"][0]["config"])


def run_kernel_tuner(space, strategy, evaluations, seed):
    random.seed(seed)
    numpy.random.seed(seed)

    def is_recorded(config):
        return space.key(config) in space.times

    results, environment = kernel_tuner.tune_kernel(
        "recorded",
        "__global__ void recorded() {}",
        (1,),
        [],
        space.values,
        restrictions=is_recorded,
        strategy=strategy,
        strategy_options={"max_fevals": evaluations},
        cache=str(space.cache),
        simulation_mode=True,
        quiet=True,
        seed=seed,
    )
    assert len({space.key(result) for result in results}) <= evaluations
    return space.regret(environment["best_config"])


SEARCHES = {
    "tunefleet": (run_tunefleet, "model"),
    "random": (run_tunefleet, "random"),
    "genetic": (run_kernel_tuner, "genetic_algorithm"),
    "bayesian": (run_kernel_tuner, "bayes_opt"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--searches", choices=SEARCHES, nargs="+", default=list(SEARCHES))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print("Median regret (geometric mean)\n")
    print("| space | evaluations | " + " | ".join(args.searches) + " |")
    print("|---" * (2 + len(args.searches)) + "|")
    for path in args.files:
        with tempfile.TemporaryDirectory() as folder:
            space = Space(path, folder)
            for evaluations in EVALUATIONS:
                print(f"| {path.name.split('.')[0]} | {evaluations} |", end="")
                for run, strategy in map(SEARCHES.get, args.searches):
                    regrets = [run(space, strategy, evaluations, s) for s in range(args.seeds)]
                    median, mean = statistics.median(regrets), statistics.geometric_mean(regrets)
                    print(f" {median:.3f} ({mean:.3f}) |", end="", flush=True)
                print()


if __name__ == "__main__":
    main()
