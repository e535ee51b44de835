"""What a worker makes of runners that crash, hang, leak and lie, and of a damaged cache."""

import json
import os
import shutil
import signal

import pytest
from cards.fake_cards import driver_environment
from harness import wait_until
from mock.rig import CELL, SMALL, configs, statuses

pytest_plugins = ["mock.fixtures"]

TWO_CELLS = [(SMALL, 1), (SMALL, 2)]
POISON = {"when": {"num_warps": 4}}


def count_starts(rig, role="measure"):
    return len(rig.requests("open", role))


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ({"do": "crash"}, "crash", "planted crash"),
        ({"do": "hang"}, "hang", "no answer in 3 s"),
        ({"do": "garbage"}, "crash", "no answer"),
        ({"do": "device_lost", "fatal": True}, "device_lost", "planted"),
    ],
)
def test_a_fault_fails_only_its_candidate(rig, fault, status, words):
    rig.script({**POISON, **fault})
    result = rig.start("--trial-timeout", 3).run(TWO_CELLS, configs(2, 4, 8))
    assert statuses(result) == ["ok", status, "ok"] * 2
    assert words in result.trials[1].message

    assert (count_starts(rig), len(rig.requests("selftest"))) == (3, 2)


def test_a_final_tries_a_crashed_binary_on_its_other_cells(rig):
    rig.script({"do": "crash", "when": {"batch": 1}})
    assert statuses(rig.start().run(TWO_CELLS, configs(4), final=True)) == ["crash", "ok"]


@pytest.mark.parametrize("op", ["plan", "compile", "inputs", "measure"])
def test_one_accident_costs_no_trial(rig, op):
    rig.script({"op": op, "do": "crash", "times": 1})
    assert statuses(rig.start().run(TWO_CELLS, configs(2, 4))) == ["ok"] * 4


def test_runners_killed_while_idle_are_replaced(rig):
    coordinator = rig.start()
    coordinator.run(CELL, configs(2))
    for pid in rig.live_runners():
        os.kill(pid, signal.SIGKILL)
    assert statuses(coordinator.run(CELL, configs(4))) == ["ok"]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"op": "inputs", "do": "crash", "when": {"batch": 1}}, ["crash", "crash", "ok", "ok"]),
        (
            {"op": "inputs", "do": "out_of_memory", "when": {"batch": 2}},
            ["ok", "ok", "out_of_memory", "out_of_memory"],
        ),
        ({"op": "plan", "do": "crash"}, ["crash"] * 4),
        ({"op": "plan", "do": "unsupported"}, ["unsupported"] * 4),
        ({"op": "plan trial", "do": "unsupported", **POISON}, ["ok", "unsupported"] * 2),
        ({"op": "compile", "do": "crash", **POISON}, ["ok", "compile_error"] * 2),
        ({"op": "open", "role": "compile", "do": "crash"}, ["compile_error"] * 4),
        ({"do": "out_of_resources", **POISON}, ["ok", "out_of_resources"] * 2),
        ({"do": "out_of_memory", **POISON}, ["ok", "out_of_memory"] * 2),
        ({"do": "corrupt", **POISON}, ["ok", "compile_error"] * 2),
        ({"do": "slow", "factor": 0, **POISON}, ["ok", "crash"] * 2),
    ],
)
def test_a_lasting_failure_ends_with_its_status(rig, fault, expected):
    rig.script(fault)
    result = rig.start().run(TWO_CELLS, configs(2, 4))
    assert statuses(result) == expected
    assert all(trial.message for trial in result.trials if trial.status != "ok")


def test_out_of_memory_is_retried_in_a_fresh_process(rig):
    rig.script({"do": "out_of_memory", "when": {"batch": 2}, "times": 1})
    assert statuses(rig.start().run(TWO_CELLS, configs(4))) == ["ok", "ok"]
    pids = [request["pid"] for request in rig.requests("measure")]
    assert pids[0] == pids[1] != pids[2]


def test_a_compilers_output_is_cut_and_cleaned(rig):
    message = "first \x1b[31m" + "é" * 100_000 + " last"
    rig.script({"op": "compile", "do": "compile_error", "message": message})
    sent = rig.start().run(CELL, configs(4)).trials[0].message
    assert sent.startswith("first ") and sent.endswith(" last")
    assert len(sent.encode()) < 1000 and "\x1b" not in sent


def test_a_compile_limit_holds_until_a_task_allows_more(rig):
    rig.script({"op": "compile", "do": "sleep", "seconds": 1})
    coordinator = rig.start()
    for _ in range(2):
        trial = coordinator.run(CELL, configs(4), limit=0.2).trials[0]
        assert trial.status == "compile_timeout" and trial.compile_seconds >= 0.2
    assert len(rig.requests("compile")) == 1
    assert statuses(coordinator.run(CELL, configs(4), final=True)) == ["ok"]


def test_the_compile_timeout_ends_a_hung_compiler(rig):
    rig.script({"op": "compile", "do": "hang"})
    assert statuses(rig.start("--compile-timeout", 0.3).run(CELL, configs(4))) == [
        "compile_timeout"
    ]
    assert len(rig.requests("compile")) == 2


def test_a_broken_card_is_quarantined_returns_its_tasks_and_can_recover(rig):
    lost = {"do": "device_lost", "fatal": True, "message": "GPU reset"}
    rig.script(lost, {"op": "selftest", **lost})
    coordinator = rig.start("--quarantine", 1)
    for task in [coordinator.lease(CELL, configs(warps)) for warps in (2, 4)]:
        result = coordinator.result(task)
        assert "GPU reset" in result.returned and not result.trials
    assert coordinator.heartbeat.cards[0].state == "quarantined"
    assert len(rig.requests("selftest")) >= 3
    rig.script()
    coordinator.expect_state("ready")
    assert statuses(coordinator.run(CELL, configs(2))) == ["ok"]


def test_a_growing_runner_is_replaced_without_loss(rig):
    rig.script({"do": "leak", "megabytes": 16}, trial_seconds=0.25)
    cells = [(SMALL, batch) for batch in range(1, 7)]
    assert statuses(rig.start("--runner-growth", 24).run(cells, configs(4))) == ["ok"] * 6
    assert len({request["pid"] for request in rig.requests("measure")}) == 2


def test_the_cache_outlives_the_worker_and_remembers_compile_times(rig):
    first = rig.start().run(CELL, configs(4)).trials[0]
    rig.worker.terminate()
    rig.coordinator.expect("goodbye")
    rig.worker.wait(60)
    again = rig.start().run(CELL, configs(4))
    assert again.trials[0].compile_seconds == pytest.approx(first.compile_seconds)
    assert len(rig.requests("compile")) == 1 and "compile" not in again.seconds


@pytest.mark.parametrize("damage", ["bytes", "cache removed", "unloadable"])
def test_a_damaged_binary_is_built_again(rig, damage):
    coordinator = rig.start()
    coordinator.run(CELL, configs(4))
    if damage == "bytes":
        next(rig.cache.glob("binaries/*/binary")).write_text("torn")
    elif damage == "cache removed":
        shutil.rmtree(rig.cache)
    else:
        rig.script({"do": "corrupt", "times": 1})
    assert statuses(coordinator.run(CELL, configs(4))) == ["ok"]
    assert len(rig.requests("compile")) == 2


def test_the_cache_keeps_to_its_limit_but_not_at_a_tasks_expense(rig):
    coordinator = rig.start("--cache-limit", 0.05)
    assert statuses(coordinator.run(CELL, configs(*range(1, 9)))) == ["ok"] * 8
    assert len(rig.requests("compile")) == 8
    wait_until(lambda: len(list(rig.cache.glob("binaries/*"))) == 2, timeout=30)


def test_a_full_disk_is_not_blamed_on_the_config(rig):
    rig.script({"op": "compile", "do": "compile_error", "message": "No space left on device"})
    coordinator = rig.start()
    assert "No space left" in coordinator.run(CELL, configs(4)).returned
    assert coordinator.heartbeat.cards[0].state == "quarantined"
    rig.script()
    coordinator.expect_state("ready")
    assert statuses(coordinator.run(CELL, configs(4))) == ["ok"]


def health_rig(rig, scratch, faults):
    variables = {**driver_environment(scratch, faults=faults), "TUNEFLEET_SIMULATED_CARDS": ""}
    return rig.start(env={**variables, "TEST_DRIVER_STRANGER": os.getpid()})


@pytest.mark.parametrize("seconds", [0, 2.5], ids=["at its end", "in its middle"])
def test_a_throttled_measurement_is_taken_again_but_not_checked_again(rig, scratch, seconds):
    coordinator = health_rig(rig, scratch, "0:throttle")
    # The test driver throttles once, after this file has appeared.
    timed = {"do": "touch", "path": str(scratch / "faults" / "0.timed")}
    rig.script(timed, {"do": "sleep", "seconds": seconds, "times": 1})
    trial = coordinator.run(CELL, configs(4), final=True, check=True).trials[0]
    assert (trial.status, trial.disturbed, trial.health.throttle) == ("ok", False, "none")
    assert trial.HasField("error")
    assert [request["candidates"][0]["check"] for request in rig.requests("measure")] == [
        True,
        False,
    ]


def test_a_card_that_stays_shared_gives_marked_trials_and_retakes_end(rig, scratch):
    cells = [(SMALL, batch) for batch in range(1, 6)]
    result = health_rig(rig, scratch, "0:stranger").run(cells, configs(4), final=True)
    assert [(trial.disturbed, trial.health.other_processes) for trial in result.trials] == [
        (True, 1)
    ] * 5
    batches = [request["batch"] for request in rig.requests("measure")]
    assert batches == [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5]


def test_a_restarted_runner_gives_no_trial_to_the_environment_that_it_has_left(rig):
    coordinator = rig.start()
    crash = {"op": "measure", "do": "crash", "times": 1}
    rig.script(crash, version="2")
    result = coordinator.run(CELL, configs(4))
    assert not result.trials
    assert "another environment" in result.returned
    assert "2" in json.loads(result.environment_json)["toolchain"].values()
    assert coordinator.run(CELL, configs(4)).returned

    assert coordinator.survey().environment_json == result.environment_json
    assert statuses(coordinator.run(CELL, configs(4))) == ["ok"]
