"""Configs that give one program are timed once, and a driver's compile is no hang."""

import pytest
from harness import mock_script, run
from mock.rig import CELL, SMALL, configs, statuses

pytest_plugins = ["mock.fixtures"]


def timed_configs(rig):
    candidates = [one for request in rig.requests("measure") for one in request["candidates"]]
    return [one["config"]["num_warps"] for one in candidates if one["samples"]]


def test_a_twin_takes_over_the_time_within_and_across_tasks(rig):
    rig.script(ignored=["num_warps"])
    coordinator = rig.start()
    first, second = coordinator.run(CELL, configs(2, 4)).trials
    (checked,) = coordinator.run(CELL, configs(8), check=True).trials
    assert timed_configs(rig) == [2]
    assert first.samples_us == second.samples_us == checked.samples_us
    assert first.program == second.program == checked.program != 0
    assert "same program as" in second.message and checked.error > 0


def test_finals_other_cells_and_repeats_are_really_timed(rig):
    rig.script(ignored=["num_warps"])
    coordinator = rig.start()
    for cells, warps, final in ((CELL, 2, 0), (CELL, 2, 0), ([(SMALL, 1)], 4, 0), (CELL, 8, 1)):
        coordinator.run(cells, configs(warps), final=bool(final))
    assert timed_configs(rig) == [2, 2, 4, 8]


def test_a_twin_of_an_abandoned_config_skips_the_same_batches(rig):
    rig.script(ignored=["num_warps"])
    result = rig.start().run([(SMALL, 1), (SMALL, 2)], configs(2, 4), abandon_us=0.1)
    assert statuses(result) == ["ok", "ok", "skipped", "skipped"]


def test_a_twin_that_fails_its_check_has_no_time(rig):
    rig.script({"do": "wrong", "when": {"num_warps": 4}}, ignored=["num_warps"])
    _, twin = rig.start().run(CELL, configs(2, 4), check=True).trials
    assert twin.status == "wrong" and not twin.samples_us


def test_a_final_has_no_two_twins_of_the_search(database, sql):
    space = ("--space=num_stages=1,2,3,4", "--space=BLOCK_SIZE_N=64", "--search=exhaustive")
    env = mock_script(ignored=["num_stages"])
    run("tune", "--shape=512x512", "--batch-sizes=16", *space, "--db", database, env=env)
    assert sql("SELECT count(*), count(message) FROM trials WHERE NOT final") == [(48, 36)]
    finalists = sql("""SELECT DISTINCT config - 'num_stages', config FROM trials
                       JOIN configs ON configs.id = config_id WHERE final""")
    assert len(finalists) == len({str(rest) for rest, _ in finalists}) > 1


@pytest.mark.parametrize(("seconds", "status"), [(3, "ok"), (3600, "compile_timeout")])
def test_a_drivers_compile_has_its_own_deadline(rig, seconds, status):
    rig.script({"do": "build", "seconds": seconds, "when": {"num_warps": 4}})
    coordinator = rig.start("--trial-timeout=2", f"--compile-timeout={60 if seconds == 3 else 4}")
    task = coordinator.lease(CELL, configs(2, 4, 8))
    coordinator.expect("heartbeat", lambda beat: beat.cards[0].building)
    assert statuses(coordinator.result(task)) == ["ok", status, "ok"]
    assert not rig.requests("selftest")


def test_progress_shows_a_drivers_compile_and_no_time_left(scratch, spawn, database):
    build = {"do": "build", "seconds": 3600}
    cell = ("--shape=512x512", "--batch-sizes=16", "--db", database)
    tune = spawn("tune", *cell, env=mock_script(faults=[build]))
    tune.wait_for("the driver is compiling")
    line = next(line for line in tune.log.splitlines() if "the driver is compiling" in line)
    assert "left" not in line
