"""`recheck` as a nightly gate."""

import pytest
from dashboard.server import serve
from harness import mock_script, run, run_json

SHAPE = ["--shape", "256x256", "--batch-sizes", "1,16"]
SLOWER = mock_script(faults=[{"do": "slow", "factor": 1.3, "when": {"batch": 16}}])


@pytest.fixture
def recheck(database):
    place = ["--db", database, "--budget", 4]
    run("tune", *SHAPE, "--shape", "512x256", *place, env=mock_script())
    return lambda *flags, env=SLOWER, status=0: run(
        "recheck", *place, *flags, env=env, status=status
    )


def test_only_the_named_verdicts_above_the_threshold_fail_it(recheck, database):
    said = recheck("--dry-run", "--fail-on", "wrong").stdout
    assert "2 of 4 entries got worse" in said and "nothing was published" in said
    assert "Checked with" in said and "mock=1" in said
    assert "2 slower, 0 wrong" in recheck("--dry-run", "--fail-on", "slower", status=1).stderr
    assert len(run_json("releases", "--db", database)) == 1
    with serve("--db", database) as dashboard:
        assert (
            dashboard.get("campaigns/3")["regressions"]
            == dashboard.get("regressions")["total"]
            == 2
        )
        assert "0 of 4" in recheck("--dry-run", "--fail-on", "slower", "--threshold", 40).stdout
        assert dashboard.items("regressions") == []


def test_a_wrong_entry_fails_it(recheck, sql):
    ((config,),) = sql("SELECT config FROM report_entries WHERE batch = 1 LIMIT 1")
    env = mock_script(faults=[{"do": "wrong", "when": config}])
    assert "the gate failed" in recheck("--dry-run", "--fail-on", "wrong", env=env, status=1).stderr


def test_targets_narrow_it(recheck):
    assert "1 of 2 entries" in recheck("--dry-run", "--shape", "512x256").stdout
    assert "0 of 1 entries" in recheck("--dry-run", "--shape", "512x256", "--batch-sizes", 1).stdout
    assert "none of these shapes" in recheck("--model", "qwen3-8b-fp8", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--fail-on", "slower,late"], "takes slower, wrong or both"),
        (["--fail-on", "slower", "--detach"], "leave out --detach"),
        (["--since", 5], "at most 1"),
        (["--batch-sizes", 1], "needs --model"),
        (["--environment", "mock=7"], 'is not "mock=7", but'),
    ],
)
def test_a_gate_that_cannot_work_is_refused(recheck, flags, cause):
    assert cause in recheck(*flags, status=2).stderr


def test_toolchains_are_told_apart_and_listed(rack):
    rack.boot("north")
    rack.tune()
    rack.boot("south", version="2")
    said = rack.run("recheck", "--dry-run", *rack.model).stdout
    assert "mock=1 driver=1 on north." in said and "mock=2 driver=1 on south." in said
    listed = rack.run("workers").stdout.splitlines()
    assert "driver" in listed[0] and "mock=1" in listed[1] and "mock=2" in listed[2]
    assert "is not" in rack.run("recheck", "--environment", "west", status=2).stderr
    assert rack.operate("status")[-1]["state"] == "cancelled"


def test_a_local_tune_shows_how_to_repeat_a_failure(database):
    env = mock_script(faults=[{"do": "wrong", "when": {"num_stages": 3}}])
    done = run(
        "tune", *SHAPE, "--space", "num_stages=2,3", "--budget", 30, "--db", database, env=env
    )
    assert 1 <= done.stderr.count("to repeat it: tunefleet tune") <= 3
