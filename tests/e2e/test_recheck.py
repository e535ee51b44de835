"""`recheck` after an upgrade of the toolchain."""

import pytest
from harness import MOCK, mock_script, run, run_json

WINNER_OF_M1 = {"batch": 1, "BLOCK_SIZE_M": 16}


@pytest.fixture
def tuned(database):
    run("tune", "--shape", "512x512", "--batch-sizes", "1,64", "--db", database, env=MOCK)
    return ["--db", database]


def verdicts(status):
    return {cell["batch"]: cell["verdict"] for cell in status["progress"]["recheck"]}


def test_an_upgrade_that_changes_nothing_costs_no_search(tuned):
    status = run_json("recheck", *tuned, env=mock_script(version="2"))
    assert verdicts(status) == {1: "same", 64: "same"}
    assert status["progress"]["binaries"] == 0
    assert "Stale" not in run("report", *tuned).stdout


def test_only_the_entry_that_a_new_triton_slowed_down_is_retuned(tuned, sql):
    upgraded = mock_script(version="2", faults=[{"do": "slow", "factor": 3, "when": WINNER_OF_M1}])
    assert "1 of 2 entries got worse" in run("recheck", *tuned, env=upgraded).stdout
    (status,) = run_json("status", 2, *tuned)
    assert verdicts(status) == {1: "slower", 64: "same"}
    (worse,) = [cell for cell in status["progress"]["recheck"] if cell["batch"] == 1]
    assert worse["before_us"] < worse["retuned_us"] < worse["after_us"]
    assert sql("SELECT DISTINCT batch FROM trials WHERE job_id = 2 AND NOT final") == [(1,)]


def test_an_entry_that_now_gives_wrong_numbers_is_replaced(tuned, sql):
    upgraded = mock_script(version="2", faults=[{"do": "wrong", "when": WINNER_OF_M1}])
    assert verdicts(run_json("recheck", *tuned, env=upgraded))[1] == "invalid"
    tiles = """SELECT release, config->'BLOCK_SIZE_M' FROM release_entries
               JOIN configs ON configs.id = config_id JOIN cells ON cells.id = cell_id
               WHERE batch = 1 ORDER BY release"""
    before, after = (tile for _, tile in sql(tiles))
    assert before == 16 != after


def test_there_must_be_a_release(database):
    assert "no release" in run("recheck", "--db", database, env=MOCK, status=2).stderr
