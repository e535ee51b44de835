"""`recheck` after an upgrade of the toolchain."""

import pytest
from harness import MOCK, mock_script, run, run_json

TUNE = ("tune", "--shape", "512x512", "--batch-sizes", "1,64")
WINNER_OF_M1 = {"batch": 1, "BLOCK_SIZE_M": 16}


@pytest.fixture
def tuned(database):
    run(*TUNE, "--db", database, env=MOCK)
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


def test_a_rollback_to_an_entry_that_was_found_wrong_is_not_exported(tuned, scratch):
    run("recheck", *tuned, env=mock_script(faults=[{"do": "wrong", "when": WINNER_OF_M1}]))
    run("export", *tuned, "--out", scratch / "mended")
    run("rollback", 1, *tuned)
    export = ("export", *tuned, "--out", scratch / "out")
    assert "campaign 2 found" in run(*export, status=1).stderr
    assert not list((scratch / "out").glob("*=*"))
    assert "found 1 of these entries to give wrong numbers" in run("report", *tuned).stdout
    run(*export, "--partial")
    assert list((scratch / "out").glob("*=*"))


def test_tuning_again_does_not_bring_back_what_a_recheck_threw_out(tuned):
    slowed = mock_script(faults=[{"do": "slow", "factor": 3, "when": WINNER_OF_M1}])
    assert verdicts(run_json("recheck", *tuned, env=slowed))[1] == "slower"
    run(*TUNE, *tuned, env=slowed)
    history = run_json("history", "--shape", "512x512", "--batch-sizes", 1, *tuned)
    assert history["winners"][-1]["config"]["BLOCK_SIZE_M"] != 16
