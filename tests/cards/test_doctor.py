"""`tunefleet doctor` on a host without a GPU, on the test driver's cards and on the mock runner."""

import fcntl
import json
import signal

import pytest
from cards.fake_cards import card_uuid, driver_environment, reaches_sysman
from cluster import Cluster
from harness import VLLM, free_port, mock_script, run, run_json, wait_until, without_opencl

NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "ROCR_VISIBLE_DEVICES": "", "ZE_AFFINITY_MASK": "127"}


def by_name(part):
    return {finding["check"]: finding for finding in part["checks"]}


def statuses(part):
    return {name: finding["status"] for name, finding in by_name(part).items()}


def test_a_host_with_no_gpu_and_no_python_is_not_broken(scratch, state):
    (scratch / "bin").mkdir()
    (scratch / "bin" / "ld").symlink_to("/usr/bin/ld")
    env = {**NO_GPU, "PATH": scratch / "bin", "TMPDIR": scratch / "bin"}
    output = run("doctor", "--state", state, env=env).stdout
    assert "No GPU was found" in output.splitlines()[-1]
    words = [line.split()[:2] for line in output.splitlines()]
    for expected in (["ok", "postgresql"], ["absent", "python"], ["ok", "native"]):
        assert expected in words
    assert [path.name for path in (scratch / "bin").iterdir()] == ["ld"]


def test_list_gives_a_line_a_card(scratch):
    lines = run("doctor", "--list", env=driver_environment(scratch, cards=2)).stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [
        ["index", "backend"],
        ["0", "xpu"],
        ["1", "xpu"],
    ]
    assert card_uuid(1) in lines[2]
    assert [card["backend"] for card in run_json("doctor", "--list", env=NO_GPU)] == ["cpu"]


def test_each_card_gets_its_own_verdict_and_fix(scratch, database):
    env = driver_environment(scratch, cards=3, faults="0:denied,1:broken,2:wrong")
    report = run_json("doctor", "--db", database, env=env, status=1)
    assert (report["ok"], report["gpus"]) == (False, 3)
    assert statuses(report)["level-zero-loader"] == statuses(report)["level-zero-driver"] == "ok"
    good, broken, wrong = map(by_name, report["cards"])
    assert good["native"]["status"] == "ok"
    assert "level_zero_driver" in good["native"]["toolchain"]
    assert good["native-timer"]["time_us"] > 0
    assert good["health"]["status"] == "warning"
    assert "temperature unknown" in good["health"]["message"]
    assert broken["native"]["status"] == wrong["native"]["status"] == "failed"
    assert "device lost" in broken["native"]["message"]
    assert "dmesg" in broken["native"]["fix"]
    assert "do not tune" in wrong["native"]["fix"]


def test_a_card_that_no_runner_can_use_fails(scratch, database):
    env = {**driver_environment(scratch, loader="system"), "PATH": scratch}
    report = run_json("doctor", "--db", database, env=env, status=1)
    warned = "zesInit" in by_name(report)["level-zero-loader"]["message"]
    assert warned != reaches_sysman("system")
    card = by_name(report["cards"][0])
    assert "no compiler" in card["native"]["message"]
    assert card["runners"]["status"] == "failed"


@pytest.mark.parametrize(
    ("script", "check", "status", "words"),
    [
        ({"vendor": True}, "triton-baseline", "ok", "is right"),
        ({"noise": 0.3}, "triton-timer", "warning", "noise"),
        ({"faults": [{"op": "open", "do": "unsupported"}]}, "triton", "failed", "cannot start"),
        ({"faults": [{"op": "compile", "do": "crash"}]}, "triton", "failed", "cannot compile"),
        ({"faults": [{"do": "out_of_resources"}]}, "triton", "failed", "cannot run"),
        ({"faults": [{"do": "wrong"}]}, "triton", "failed", "wrong result"),
    ],
)
def test_the_triton_runner_is_taken_through_each_step(
    scratch, database, script, check, status, words
):
    env = {**mock_script(**script), **without_opencl(scratch), "TUNEFLEET_VLLM": VLLM}
    report = run_json("doctor", "--db", database, env=env, status=int(status == "failed"))
    finding = by_name(report["cards"][0])[check]
    assert finding["status"] == status
    assert words in finding["message"]
    assert bool(finding["fix"]) == (status != "ok")


def test_what_the_user_names_must_work_and_no_secret_is_reported(scratch):
    env = {
        **NO_GPU,
        **without_opencl(scratch),
        "TUNEFLEET_DB": f"postgresql://me:hunter2@127.0.0.1:{free_port()}/tuning",
        "TRITON_REMOTE_TOKEN": "hunter2",
        "IGC_ShaderDumpEnable": "0",
    }
    flags = ["--python", scratch / "python", "--vllm", scratch]
    done = run("doctor", "--json", *flags, env=env, status=1)
    report = json.loads(done.stdout)
    assert [statuses(report)[name] for name in ("postgresql", "python", "vllm")] == ["failed"] * 3
    assert report["host"]["variables"]["IGC_ShaderDumpEnable"] == "0"
    assert "hunter2" not in done.stdout + done.stderr


def test_an_interrupt_leaves_nothing_behind(scratch, database, spawn):
    log = scratch / "requests"
    env = {
        **mock_script(log=str(log), faults=[{"op": "selftest", "do": "hang"}]),
        "TMPDIR": scratch,
    }
    doctor = spawn("doctor", "--db", database, env={**env, **without_opencl(scratch)})
    wait_until(lambda: log.exists() and "selftest" in log.read_text())
    (lock,) = (scratch / "locks").iterdir()
    with lock.open() as file, pytest.raises(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    doctor.send_signal(signal.SIGINT)
    assert doctor.wait(60) == 1
    assert "interrupted" in doctor.log
    assert not list(scratch.glob("tunefleet-doctor-*"))


def test_a_worker_host_checks_its_coordinator(scratch, database):
    with Cluster(scratch, database) as cluster:
        cluster.start_coordinator().wait_for("listening on")
        flags = ["--coordinator", cluster.endpoint, "--key", cluster.keys / "worker.key"]
        found = statuses(run_json("doctor", *flags, env={**NO_GPU, **without_opencl(scratch)}))
    assert found["coordinator"] == "ok" and "postgresql" not in found
