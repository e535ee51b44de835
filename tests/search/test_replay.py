"""The real search on the recorded landscapes, scored apart from the product."""

import statistics
from collections import Counter

import pytest
from harness import run, run_json
from search import landscapes

SHAPE = "4096x512"


@pytest.fixture(scope="module")
def rows():
    return landscapes.read_rows([SHAPE])


@pytest.fixture(scope="module")
def result():
    return run_json("replay", landscapes.path_of(SHAPE), "--budget=48", "--seed=1")


def test_the_report_agrees_with_the_file(rows, result):
    binaries = {landscapes.binary_of(trial) for trial in result["evaluated"]}
    assert result["binaries"] == len(binaries) == 48
    assert (result["regret"], result["worst_regret"]) == pytest.approx(
        landscapes.score(rows, result["winners"])
    )
    for winner in result["winners"]:
        assert {key: winner[key] for key in ("N", "K", "M", "config")} in result["evaluated"]
    assert result["measure_seconds"] < result["wall_seconds"] < result["compile_seconds"]


def test_true_times_do_not_steer_the_search(rows, result, scratch):
    lies = [{**row, "true_us": row["true_us"] and 1e6 / float(row["true_us"])} for row in rows]
    path = landscapes.write_rows(scratch / "lies.csv", lies)
    blind = run_json("replay", path, "--budget=48", "--seed=1")
    assert blind["evaluated"] == result["evaluated"]
    assert [w["config"] for w in blind["winners"]] == [w["config"] for w in result["winners"]]


def test_trials_not_paid_for_do_not_steer_the_search(rows, result, scratch):
    names = landscapes.parameters_of(rows)
    paid = {(t["M"], *(t["config"][name] for name in names)) for t in result["evaluated"]}
    configs = {key[1:] for key in paid}
    lure = {"status": "ok", "true_us": 1, "sample1_us": 1, "sample2_us": 1, "sample3_us": 1}
    lured = []
    for row in rows:
        config = tuple(int(row[name]) for name in names)
        lured.append(row if (int(row["M"]), *config) in paid else {**row, **lure})
        if config not in configs:
            lured[-1]["compile_s"] = 0.01
    path = landscapes.write_rows(scratch / "lured.csv", lured)
    assert run_json("replay", path, "--budget=48", "--seed=1")["evaluated"] == result["evaluated"]


def test_another_seed_takes_another_path(result):
    other = run_json("replay", landscapes.path_of(SHAPE), "--budget=48", "--seed=2")
    assert other["evaluated"] != result["evaluated"]


def test_disguised_shapes_come_close_to_the_best(scratch):
    recorded = landscapes.read_rows(["2112x7168", "7168x2304"])
    regrets = []
    for seed in range(3):
        rows = landscapes.disguise(recorded, seed)
        path = landscapes.write_rows(scratch / "disguised.csv", rows)
        found = run_json("replay", path, "--budget=128", f"--seed={seed}")
        regrets.append(landscapes.score(rows, found["winners"])[0])
    assert statistics.median(regrets) < 1.012
    baseline = run_json("replay", path, "--budget=128", "--search=random")
    assert baseline["regret"] > max(regrets)


def test_hopeless_configs_skip_larger_batches():
    result = run_json("replay", landscapes.path_of("4096x4096"), "--budget=96", "--search=random")
    trials = Counter(landscapes.binary_of(t) for t in result["evaluated"] if t["M"] % 16 == 0)
    assert min(trials.values()) < max(trials.values()) == 13


def test_exhaustive_search_runs_every_row(rows, scratch):
    some = [row for row in rows if row["M"] in ("1", "64")]
    path = landscapes.write_rows(scratch / "some.csv", some)
    found = run_json("replay", path, "--search=exhaustive")
    assert found["binaries"] == len(found["evaluated"]) == len(some)
    assert found["regret"] < 1.02


def test_a_budget_too_small_for_every_cell_says_so():
    done = run("replay", landscapes.path_of(SHAPE), "--budget=1", status=1)
    assert "5 of 18 cells have no winner" in done.stderr
    assert "raise --budget" in done.stderr
    assert "regret:" in done.stdout
