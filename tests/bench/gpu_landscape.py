"""Records a landscape for `tunefleet replay`: an exhaustive campaign, as CSV."""

import argparse
import csv
import gzip
import json
import subprocess
import tempfile
from collections import defaultdict

TRIALS = """SELECT json_agg(json_build_array(problem, cells.batch, config, status, compile_seconds,
                                             samples_us))
            FROM trials JOIN cells ON cells.id = cell_id JOIN problems ON problems.id = problem_id
            JOIN configs ON configs.id = config_id WHERE NOT final"""


def record(flags):
    with tempfile.TemporaryDirectory() as folder:
        state = ["--state", f"{folder}/state"]
        subprocess.run(["tunefleet", "tune", "--search=exhaustive", *state, *flags], check=True)
        query = ["tunefleet", "database", *state, "--", "psql", "-At", "-c", TRIALS]
        return json.loads(subprocess.check_output(query))


def binary_classes(rows):
    """A binary has one compile time, so cells that agree on those share their binaries."""
    seconds = defaultdict(dict)
    for cell, config, _, compile_s, _ in rows:
        seconds[cell][config] = compile_s
    classes = {}
    for cell, own in seconds.items():
        alike = (
            classes[other]
            for other in classes
            if any(own[one] and own[one] == seconds[other].get(one) for one in own)
        )
        classes[cell] = next(alike, len(set(classes.values())) + 1)
    return classes


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to tune.")
    parser.add_argument("file", help="ends in .csv.gz")
    parser.add_argument("n", help="the problem's field that stands as N")
    parser.add_argument("k", help="and as K")
    args, flags = parser.parse_known_args()
    trials = record(flags)
    names = sorted(trials[0][2])
    rows = sorted(
        ((problem[args.n], problem[args.k], batch), tuple(map(config.get, names)), *rest)
        for problem, batch, config, *rest in trials
    )
    classes = binary_classes(rows)
    with gzip.open(args.file, "wt", newline="") as file:
        writer = csv.writer(file)
        samples = [f"sample{number}_us" for number in (1, 2, 3)]
        writer.writerow([*"NKM", *names, "status", "binary_class", "compile_s", *samples])
        for cell, config, status, compile_s, times in rows:
            figures = [f"{figure:.4g}" for figure in (compile_s or 0, *(times or ()))]
            writer.writerow([*cell, *config, status, classes[cell], *figures])


if __name__ == "__main__":
    main()
