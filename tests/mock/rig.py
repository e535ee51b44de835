"""A real worker between the mock coordinator and the mock runner."""

import json
from pathlib import Path

from harness import MOCK
from mock.coordinator import Coordinator

SMALL = {"N": 512, "K": 512}
LARGE = {"N": 4096, "K": 4096}
CELL = [(SMALL, 16)]


def configs(*warps):
    return [{"BLOCK_SIZE_M": 16, "num_warps": count} for count in warps]


def statuses(result):
    return [trial.status for trial in result.trials]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Rig:
    def __init__(self, folder, spawn):
        folder.mkdir()
        self.folder, self.spawn = folder, spawn
        self.cache = folder / "cache"
        self.coordinator = Coordinator(f"ipc://{folder}/socket")
        self.worker = None
        self.script()

    def script(self, *faults, **settings):
        """Takes effect with each runner's next request."""
        script = {"log": str(self.folder / "requests"), "faults": faults, **settings}
        (self.folder / "draft").write_text(json.dumps(script))
        (self.folder / "draft").replace(self.folder / "script")

    def launch(self, *flags, env=None, **more):
        variables = {
            **MOCK,
            "MOCK_RUNNER": self.folder / "script",
            "TUNEFLEET_CACHE": self.cache,
            "TUNEFLEET_COMPILE_SLOTS": 1,
            "TUNEFLEET_LOG_LEVEL": "debug",
            **(env or {}),
        }
        command = ["worker", "--coordinator", self.coordinator.endpoint, *flags]
        self.worker = self.spawn(*command, env=variables, **more)
        return self.worker

    def connect(self, *flags, **more):
        self.launch(*flags, **more)
        self.coordinator.expect_next("hello")
        return self.coordinator

    def start(self, *flags, **more):
        """Gives the coordinator of a worker that has surveyed job 1."""
        offer = self.connect(*flags, **more).survey()
        assert not offer.refusal
        return self.coordinator

    def requests(self, op=None, role=None):
        log = self.folder / "requests"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        entries = map(json.loads, lines)
        return [e for e in entries if op in (None, e["op"]) and role in (None, e["role"])]

    def live_runners(self):
        return [entry["pid"] for entry in self.requests("open") if is_running(entry["pid"])]
