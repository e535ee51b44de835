"""The recorded landscapes, disguised copies of them, and a scorer apart from the product's."""

import csv
import gzip
import random
import statistics
from collections import defaultdict
from operator import itemgetter
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "data" / "landscapes"
# By whether K / 128 divides by 16, which decides the binaries that shapes share.
FOUR_SHAPES = ["2112x7168", "4096x512", "4608x7168", "7168x2304"]
SIX_SHAPES = ["576x2048", "2048x2048", "3072x2048", "4096x4096", "6144x4096", "22016x2048"]
# The search's constants were chosen on the first five, and the others were left out.
FIRST_FIVE = ["2112x7168", "4096x512", "576x2048", "4096x4096", "22016x2048"]
SECOND_FIVE = [shape for shape in FOUR_SHAPES + SIX_SHAPES if shape not in FIRST_FIVE]


def path_of(shape):
    return FOLDER / f"{shape}.csv.gz"


def read_rows(shapes):
    rows = []
    for shape in shapes:
        with gzip.open(path_of(shape), "rt", newline="") as file:
            rows += csv.DictReader(file)
    return rows


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(rows[0])
        writer.writerows(row.values() for row in rows)
    return path


def parameters_of(rows):
    columns = list(rows[0])
    return columns[columns.index("M") + 1 : columns.index("status")]


def disguise(rows, seed):
    """Renames and reorders the parameters, and deals each one's values out afresh."""
    rng = random.Random(seed)
    names = parameters_of(rows)
    rest = list(rows[0])[3 + len(names) :]
    rng.shuffle(names)
    dealt = {}
    for name in names:
        values = sorted({row[name] for row in rows})
        dealt[name] = dict(zip(values, rng.sample(values, len(values)), strict=True))
    return [
        {
            **{size: row[size] for size in "NKM"},
            **{f"p{i}": dealt[name][row[name]] for i, name in enumerate(names)},
            **{column: row[column] for column in rest},
        }
        for row in rows
    ]


def binary_of(trial):
    k, m = trial["K"], trial["M"]
    return tuple(sorted(trial["config"].items())), m == 1, m % 16 == 0, k // 128 % 16 == 0


def true_us(row):
    samples = [float(value) for name, value in row.items() if name.startswith("sample") and value]
    return float(row.get("true_us") or statistics.median(samples))


def score(rows, winners):
    """The geometric mean and the largest of the regrets. Every cell must have a winner."""
    names = parameters_of(rows)
    cell_of, config_of = itemgetter("N", "K", "M"), itemgetter(*names)
    times = defaultdict(dict)
    for row in rows:
        if row["status"] == "ok":
            times[cell_of(row)][config_of(row)] = true_us(row)
    chosen = {tuple(map(str, cell_of(w))): tuple(map(str, config_of(w["config"]))) for w in winners}
    regrets = [cell[chosen[key]] / min(cell.values()) for key, cell in times.items()]
    return statistics.geometric_mean(regrets), max(regrets)
