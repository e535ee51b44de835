"""The worker's conversation with a coordinator, and the order in which it does its work."""

import json
import os
import signal
import socket

import pytest
from harness import run, wait_until
from mock.coordinator import Coordinator, kernel_files, kernel_hash
from mock.rig import CELL, LARGE, SMALL, configs, statuses

pytest_plugins = ["mock.fixtures"]


def test_hello_and_offer_describe_the_card(rig):
    coordinator = rig.connect("--pool", "night", "--host-name", "rack-7")
    hello = coordinator.hello
    assert (hello.pool, hello.host, hello.compile_slots) == ("night", "rack-7", 1)
    offer = coordinator.survey([(SMALL, 1), (LARGE, 1)])
    environment = json.loads(offer.environment_json)
    assert environment["source_hash"] == kernel_hash(kernel_files("vllm-fp8-gemm"))
    assert environment["device_model"] == hello.cards[0].model
    assert environment["toolchain"] == {"mock": "1"}
    assert environment["simulated"] is True
    assert [plan.specialisation for plan in offer.plans] == ["odd", "even"]
    assert json.loads(offer.plans[0].default_json)["num_warps"] == 4
    assert offer.seconds["start"] > 0


def test_trials_come_back_in_order_though_cells_are_regrouped(rig):
    coordinator = rig.start()
    cells = [(SMALL, 64), (LARGE, 16), (SMALL, 1), (LARGE, 1)]
    orders = [{"cell": cell, "config": 0, "samples": cell + 1} for cell in range(4)]
    result = coordinator.run(cells, configs(4), [*orders, {"cell": 0}], check=True, eager=True)
    assert statuses(result) == ["ok"] * 4 + ["unsupported"]
    assert [len(trial.samples_us) for trial in result.trials] == [1, 2, 3, 4, 0]
    first = result.trials[0]
    assert (first.error, first.registers) == (0.002, 64)
    assert first.eager_us == pytest.approx(first.samples_us[0] + 5)
    assert first.compile_seconds > 0
    assert result.seconds["timing"] > 0 and result.seconds["compile"] > 0

    def measured():
        return [(request["problem"], request["batch"]) for request in rig.requests("measure")]

    small, large = [(SMALL, 1), (SMALL, 64)], [(LARGE, 1), (LARGE, 16)]
    assert measured() in (small + large, large + small)
    resident = measured()[-1][0]
    coordinator.run(cells, configs(4))
    assert measured()[4] == (resident, 1)
    rig.worker.wait_for("acknowledged task=1 trials=5 stored=true")


def test_a_slow_config_skips_only_the_larger_batches_of_its_problem(rig):
    rig.script({"do": "slow", "factor": 1000, "when": {"num_warps": 2, "N": 512}})
    cells = [(SMALL, 64), (SMALL, 1), (LARGE, 64)]
    result = rig.start().run(cells, configs(2, 4), abandon_us=500, cutoff_us=500)
    assert statuses(result) == ["skipped", "ok", "ok", "ok", "ok", "ok"]
    assert [len(trial.samples_us) for trial in result.trials] == [0, 3, 1, 3, 3, 3]


def test_a_wrong_binary_stays_wrong_and_has_no_time(rig):
    rig.script({"do": "wrong", "when": {"num_warps": 2, "N": 512}})
    cells = [(SMALL, 1), (SMALL, 64), (LARGE, 1)]
    orders = [{"cell": cell, "config": 0, "check": cell == 0} for cell in range(3)]
    result = rig.start().run(cells, configs(2), orders)
    assert statuses(result) == ["wrong", "wrong", "ok"]
    assert result.trials[0].error == 0.5
    assert not result.trials[0].samples_us and not result.trials[1].samples_us
    assert "N=512 K=512 M=1" in result.trials[1].message


def test_a_task_that_is_ready_overtakes_one_that_is_compiling(rig):
    rig.script({"op": "compile", "do": "hang", "when": {"num_warps": 2}})
    coordinator = rig.start("--compile-slots", 2)
    stuck = coordinator.lease(CELL, configs(2))
    assert statuses(coordinator.run(CELL, configs(4, 8))) == ["ok", "ok"]
    coordinator.expect_next("heartbeat", lambda beat: list(beat.tasks) == [stuck])


def test_a_new_task_does_not_overtake_older_ones_that_are_ready(rig):
    rig.script(trial_seconds=0.1)
    coordinator = rig.start()
    coordinator.run(CELL, configs(4))
    tasks = [coordinator.lease([(SMALL, 1), (SMALL, 2)], configs(4)) for _ in range(3)]
    assert [coordinator.expect("result").task for _ in tasks] == tasks


def test_a_new_task_is_compiled_while_the_card_measures(rig):
    rig.script(trial_seconds=0.05)
    coordinator = rig.start()
    long = coordinator.lease([(SMALL, batch) for batch in range(1, 2000)], configs(4))
    wait_until(lambda: rig.requests("measure"))
    coordinator.lease(CELL, configs(8))
    wait_until(lambda: len(rig.requests("compile")) == 2)
    assert long in coordinator.expect_next("heartbeat").tasks
    assert rig.requests("compile")[0]["nice"] >= min(19, rig.requests("measure")[0]["nice"] + 1)


def test_cards_and_tasks_share_compiles_and_failures(rig):
    rig.script({"op": "compile", "do": "compile_error", "when": {"num_warps": 2}})
    coordinator = rig.start("--compile-slots", 2, env={"TUNEFLEET_SIMULATED_CARDS": 2})
    moe = [({"N": 64, "hidden": 64, "top_k": 2}, 1)]
    tasks = [coordinator.lease(moe, configs(2, 4), card=card) for card in (0, 1, 0)]
    results = [*map(coordinator.result, tasks), coordinator.run(moe, configs(2, 4), card=1)]
    assert [statuses(result) for result in results] == [["compile_error", "ok"]] * 4
    keys = [request["recipe"]["key"] for request in rig.requests("compile")]
    assert len(keys) == len(set(keys)) == 4
    assert len({request["pid"] for request in rig.requests("measure")}) == 2


def test_a_result_is_resent_until_acknowledged_even_to_a_new_coordinator(rig):
    first = rig.start()
    first.acknowledge = False
    task = first.lease(CELL, configs(4))
    original = first.result(task)
    first.pulse = {"revoked_tasks": [task]}
    assert first.result(task) == original
    assert list(first.expect_next("heartbeat").tasks) == [task]
    first.close()
    rig.coordinator = second = Coordinator(first.endpoint + "2")
    os.replace(rig.folder / "socket2", rig.folder / "socket")
    assert second.expect("hello").worker == first.hello.worker
    assert second.result(task) == original
    second.expect_next("heartbeat", lambda beat: not beat.tasks)


def test_a_tunnel_that_hangs_up_while_the_coordinator_is_away_is_no_refusal(rig):
    first = rig.connect()
    first.close()
    with socket.socket(socket.AF_UNIX) as tunnel:
        tunnel.bind(str(rig.folder / "tunnel"))
        tunnel.listen()
        tunnel.settimeout(60)
        os.replace(rig.folder / "tunnel", rig.folder / "socket")
        while "still trying" not in rig.worker.log:
            tunnel.accept()[0].close()
    assert rig.worker.poll() is None


def test_a_repeated_task_runs_once(rig):
    rig.script(trial_seconds=0.2)
    coordinator = rig.start()
    coordinator.acknowledge = False
    coordinator.lease(CELL, configs(4))
    coordinator.last_task = 0
    coordinator.run(CELL, configs(4))
    coordinator.run(CELL, configs(8))
    assert len(rig.requests("measure")) == 2


def test_revoked_tasks_are_dropped_whatever_they_are_doing(rig):
    rig.script(trial_seconds=0.05)
    coordinator = rig.start()
    cells = [(SMALL, batch) for batch in range(1, 2000)]
    revoked = [coordinator.lease(cells, configs(warps)) for warps in (2, 4)]
    wait_until(lambda: rig.requests("measure"))
    coordinator.send(pulse={"known": True, "revoked_tasks": revoked})
    assert statuses(coordinator.run(CELL, configs(8))) == ["ok"]
    coordinator.expect_next("heartbeat", lambda beat: not beat.tasks)
    assert all(kind != "result" for kind, _ in coordinator.inbox)


def test_a_task_of_an_unknown_job_is_returned(rig):
    result = rig.connect().run(CELL, configs(4), job=9)
    assert "has not surveyed" in result.returned and not result.trials


@pytest.mark.parametrize("how", ["signal", "pulse"])
def test_draining_finishes_the_running_task_and_returns_the_rest(rig, how):
    rig.script(trial_seconds=0.5)
    coordinator = rig.start()
    cells = [(SMALL, batch) for batch in range(1, 2000)]
    running, queued = (coordinator.lease(cells, configs(4)) for _ in range(2))
    wait_until(lambda: rig.requests("measure"))
    if how == "signal":
        rig.worker.terminate()
    else:
        coordinator.pulse = {"drain": True}
    assert "draining" in coordinator.result(queued).returned
    assert coordinator.heartbeat.draining
    rig.script()
    assert statuses(coordinator.result(running)) == ["ok"] * len(cells)
    coordinator.expect("goodbye")
    assert rig.worker.wait(60) == 0
    assert not rig.live_runners()


@pytest.mark.parametrize("signals", [["SIGINT"], ["SIGTERM", "SIGTERM"], ["SIGKILL"]])
def test_stopping_leaves_no_process_behind(rig, signals):
    rig.script({"do": "hang"}, {"op": "compile", "do": "hang", "when": {"num_warps": 2}})
    coordinator = rig.start()
    coordinator.lease(CELL, configs(4))
    coordinator.lease(CELL, configs(2))
    wait_until(lambda: rig.requests("measure") and len(rig.requests("compile")) == 2)
    for index, name in enumerate(signals):
        if index:
            rig.worker.wait_for("draining")
        rig.worker.send_signal(getattr(signal, name))
    assert rig.worker.wait(60) == (-9 if signals == ["SIGKILL"] else 0)
    wait_until(lambda: not rig.live_runners())


def test_a_refusal_ends_the_worker_with_its_reason(rig):
    rig.connect().send(version=2, refusal={"reason": "protocol version 1 is too old"})
    assert rig.worker.wait(60) == 1
    assert "protocol version 1 is too old" in rig.worker.log


def test_secrets_do_not_reach_runners(rig):
    secrets = ["TUNEFLEET_DB", "PGPASSWORD", "HF_TOKEN", "OPENAI_API_KEY"]
    rig.start(env={**dict.fromkeys(secrets, "hunter2"), "TOKENIZERS_PARALLELISM": "0"})
    wait_until(lambda: rig.requests("open", "compile"))
    for request in rig.requests("open"):
        assert "hunter2" not in json.dumps(request)
        assert request["environment"]["TOKENIZERS_PARALLELISM"] == "0"
    assert "hunter2" not in rig.worker.log


def test_preloaded_runners_start_unasked_and_idle_ones_stop(rig):
    rig.launch("--preload", "vllm-fp8-gemm", "--compile-slots", 2, "--idle-timeout", 3)
    wait_until(lambda: len(rig.requests("open")) == 3)
    assert len(rig.requests("open", "measure")) == 1
    wait_until(lambda: not rig.live_runners())
    rig.coordinator.expect("hello")
    assert not rig.coordinator.survey().refusal
    assert statuses(rig.coordinator.run(CELL, configs(4))) == ["ok"]


def test_a_second_worker_waits_for_the_card_and_then_takes_it(new_rig):
    first, second = new_rig(), new_rig()
    first.script({"do": "hang"})
    first.start().lease(CELL, configs(4))
    waiting = second.connect("--preload", "vllm-fp8-gemm")
    assert "another worker" in waiting.expect_state("waiting").reason
    assert not second.requests()
    first.worker.kill()
    waiting.expect_state("ready")
    assert not waiting.survey().refusal


def test_a_worker_without_a_coordinator_gives_way(new_rig):
    first, second = new_rig(), new_rig()
    first.launch("--preload", "vllm-fp8-gemm")
    wait_until(lambda: first.requests("open", "measure"))
    second.connect().expect_state("ready")
    assert first.requests("open", "measure")[0]["pid"] not in first.live_runners()
    first.coordinator.expect_state("waiting")


def test_a_users_kernel_needs_permission_and_its_hash(new_rig):
    files = {**kernel_files("vllm-fp8-gemm"), "notes.txt": "Grüße\n"}
    sent = {"kernel": "mine", "kernel_files_json": json.dumps(files)}
    strict = new_rig()
    refusal = strict.connect().survey(**sent, kernel_hash=kernel_hash(files)).refusal
    assert "--allow-kernel-code" in refusal
    assert not (strict.cache / "kernels").exists()

    rig = new_rig()
    coordinator = rig.connect("--allow-kernel-code", env={"TUNEFLEET_LOCK_DIR": rig.folder})
    assert "do not match" in coordinator.survey(**sent, kernel_hash="0" * 32).refusal
    folder = rig.cache / "kernels" / kernel_hash(files)
    for _ in range(2):
        assert not coordinator.survey(**sent, kernel_hash=kernel_hash(files)).refusal
        assert {path.name: path.read_text() for path in folder.iterdir()} == files
        (folder / "notes.txt").write_text("damaged")
    assert rig.requests("survey")[0]["kernel"] == str(folder)


def test_refusals_say_what_is_missing(rig):
    coordinator = rig.connect()
    assert "differs from the campaign's" in coordinator.survey(kernel_hash="0" * 32).refusal
    assert "no built-in kernel" in coordinator.survey(kernel="x", kernel_hash="0" * 32).refusal
    rig.script({"op": "open", "do": "unsupported", "message": "No module named 'torch'"})
    assert coordinator.survey().refusal == "No module named 'torch'"
    rig.script({"op": "open", "do": "crash"})
    assert "while starting: planted crash" in coordinator.survey().refusal
    rig.script({"op": "survey", "do": "unsupported", "message": "no vLLM"})
    assert coordinator.survey().refusal == "no vLLM"
    rig.script({"op": "survey", "do": "crash", "times": 1})
    assert not coordinator.survey().refusal


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"TRITON_INTERPRET": ""}, "needs a GPU"),
        ({"TUNEFLEET_PYTHON": "", "PATH": "/nonexistent"}, "no python3 in PATH"),
    ],
)
def test_a_host_that_cannot_run_triton_says_so(rig, variables, reason):
    assert reason in rig.connect(env=variables).survey().refusal


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--python", "/nonexistent"], "--python /nonexistent"),
        (["--vllm", "/nonexistent"], "--vllm /nonexistent"),
        (["--cache", "/dev/null/cache"], "cannot write to the cache"),
        (["--preload", "nothing"], "no kernel nothing"),
        (["--compile-slots", "0"], "--compile-slots"),
        (["--devices", "99"], "99"),
    ],
)
def test_bad_flags_exit_2(state, scratch, flags, cause):
    endpoint = f"ipc://{scratch}/socket"
    assert (
        cause in run("worker", "--coordinator", endpoint, "--state", state, *flags, status=2).stderr
    )


def test_the_alive_file_is_renewed_without_a_coordinator(rig):
    alive = rig.folder / "alive"
    rig.launch("--alive-file", alive)
    wait_until(alive.exists)
    os.utime(alive, (0, 0))
    wait_until(lambda: alive.stat().st_mtime > 0)


def test_a_worker_needs_a_coordinator(state):
    assert "--coordinator" in run("worker", "--state", state, status=2).stderr
