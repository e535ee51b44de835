"""`prove` when servers fail, when it is stopped, and when it is asked for the impossible."""

import fcntl
import signal

import pytest
from harness import run, wait_until

ARMS = ["--arms", "stock,triton"]


@pytest.mark.parametrize(
    ("fault", "flags", "cause"),
    [
        ("fails", [], "failed to start (status 1); ValueError: Unsupported attention backend"),
        ("dies", [], "torch.AcceleratorError: CUDA error: an illegal memory access"),
        ("refuses", [], "maximum context length is 16 tokens"),
        ("hangs", ["--round-timeout", 3], "hung: no answer within 3 s"),
        ("never starts", ["--start-timeout", 3], "within"),
    ],
)
def test_a_failed_server_gives_its_cause_and_no_figure(vllm, sql, fault, flags, cause):
    command = vllm.command("--arms", "triton" if flags else "stock,triton", *flags)
    done = run(*command, env=vllm.variables(triton={"fault": fault}), status=1)
    message = done.stderr.splitlines()[-1]
    assert "the triton server" in message
    assert cause in message
    assert "torchcodec" not in message
    assert (done.stdout, sql("SELECT id FROM proofs"), vllm.survivors()) == ("", [], [])
    assert (vllm.logs / "triton.log").read_text().startswith("$ ")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_card_is_held_and_no_server_outlives_the_command(vllm, sql, spawn, scratch, stop):
    proving = spawn(*vllm.command(*ARMS), env=vllm.variables(triton={"fault": "hangs"}))
    wait_until(lambda: len(vllm.events("request", "triton")) == 3)
    (lock,) = (scratch / "locks").iterdir()
    with lock.open("r+") as file, pytest.raises(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert len(vllm.survivors()) == 4
    proving.send_signal(stop)
    assert proving.wait(120) == (1 if stop == signal.SIGINT else -stop)
    wait_until(lambda: not vllm.survivors())
    assert sql("SELECT id FROM proofs") == []


def test_bad_requests_are_refused_before_a_server_starts(vllm):
    for flags, cause in [
        (["--arms", "stock,tuned"], '"tuned" is none of'),
        (["--arms", ""], "--arms"),
        (["--users", "1,1"], "different numbers"),
        (["--model", "qwen3-8b-fp8"], "one --model"),
        (["--tp", 2], "takes 2 cards"),
        (["--", "-tp", "2"], "--tp 2"),
    ]:
        command = ["prove", *vllm.where, *vllm.target, *flags]
        assert cause in run(*command, env=vllm.variables(), status=2).stderr
    for flags in (["--users", 1], ["--prove", "--detach"]):
        assert "--prove" in run("tune", *vllm.where, *vllm.target, *flags, status=2).stderr
    assert not vllm.events("start")
