"""Where the build and the test dependencies are, and ways to run the real program."""

import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TUNEFLEET_BUILD", ROOT / "build-test")).resolve()
TUNEFLEET = BUILD / "tunefleet"
DEPS = Path(os.environ.get("TUNEFLEET_DEPS", Path.home() / ".cache" / "tunefleet-deps"))
TORCH_PYTHON = DEPS / "torch" / "bin" / "python"
VLLM = DEPS / "vllm"
# Unlike TORCH_PYTHON, this one can import that vLLM, which takes it many seconds.
VLLM_PYTHON = DEPS / "vllm-python" / "bin" / "python"
# Variables that put tests/mock/runner.py in the place of Triton, on one simulated card.
MOCK = {
    "TRITON_INTERPRET": 1,
    "TUNEFLEET_SIMULATED_CARDS": 1,
    "TUNEFLEET_PYTHON": ROOT / "tests" / "mock" / "runner.py",
}

SANITIZER_REPORTS = ("ERROR: AddressSanitizer", "ERROR: LeakSanitizer", "runtime error:")


def environment(changes=None):
    return {**os.environ, **{name: str(value) for name, value in (changes or {}).items()}}


def mock_script(**script):
    return {**MOCK, "MOCK_RUNNER": json.dumps(script)}


def without_opencl(scratch):
    (scratch / "no-vendors").mkdir(exist_ok=True)
    return {"OCL_ICD_VENDORS": scratch / "no-vendors"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def free_endpoint():
    return f"tcp://127.0.0.1:{free_port()}"


def assert_no_sanitizer_report(text):
    assert not any(report in text for report in SANITIZER_REPORTS), text


def run(*args, status=0, env=None, timeout=600, **more):
    """Runs tunefleet and checks its exit status, unless that is None."""
    more.setdefault("text", True)
    done = subprocess.run(
        [TUNEFLEET, *map(str, args)],
        capture_output=True,
        env=environment(env),
        timeout=timeout,
        **more,
    )
    assert_no_sanitizer_report(str(done.stderr))
    assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def run_json(*args, **more):
    return json.loads(run(*args, "--json", **more).stdout)


def wait_until(condition, timeout=120, what=None):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(0.05)
    return value


class Background(subprocess.Popen):
    """A running program. `log` is its stderr so far, and `output` its stdout."""

    def __init__(self, command, stem, env=None, **more):
        self.log_path, self.output_path = stem.with_suffix(".log"), stem.with_suffix(".out")
        with self.log_path.open("w") as log, self.output_path.open("w") as output:
            super().__init__(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                env=environment(env),
                start_new_session=True,
                **more,
            )

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def output(self):
        return self.output_path.read_text(errors="replace")

    def wait_for(self, text, timeout=120):
        wait_until(lambda: self.poll() is not None or text in self.log, timeout, repr(text))
        assert text in self.log, self.log

    def interrupt(self):
        # In this order: a SIGCONT during LeakSanitizer's check at exit makes it wait for ever.
        self.send_signal(signal.SIGCONT)
        self.send_signal(signal.SIGINT)

    def wait_or_kill(self):
        try:
            self.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()
            self.wait()
