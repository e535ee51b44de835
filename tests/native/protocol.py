"""Drives tunefleet-native as a worker does."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD, ROOT, assert_no_sanitizer_report, environment
from triton_runner import passes as within_bounds

NATIVE = BUILD / "tunefleet-native"
CPU = {"backend": "cpu", "uuid": "cpu", "name": "CPU", "pci_id": "", "simulated": False}
PLANTED = ROOT / "tests" / "native" / "kernels" / "planted"
RMSNORM = ROOT / "examples" / "kernels" / "rmsnorm"


def built_in(name):
    return ROOT / "kernels" / name


def default_config(kernel, **changes):
    return {**json.loads((kernel / "kernel.json").read_text())["default"], **changes}


def copy_kernel(kernel, folder, replace=None, **changes):
    """`replace` is {file: (old text, new text)}, and a change to None removes a manifest key."""
    shutil.copytree(kernel, folder)
    manifest = {**json.loads((kernel / "kernel.json").read_text()), **changes}
    kept = {key: value for key, value in manifest.items() if value is not None}
    (folder / "kernel.json").write_text(json.dumps(kept))
    for name, (old, new) in (replace or {}).items():
        text = (folder / name).read_text()
        assert old in text
        (folder / name).write_text(text.replace(old, new))
    return folder


def passes(candidate):
    assert candidate["status"] == "ok", candidate
    return within_bounds(candidate["check"])


class Process:
    def __init__(self, role, folder, device=CPU, program=NATIVE, env=None):
        self.log = Path(tempfile.mkstemp(".log", role, folder)[1])
        with self.log.open("w") as log:
            self.child = subprocess.Popen(
                [program, role],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=environment(env),
            )
        self.running, self.building = [], []
        self.ended = False
        self.opened = self.call("open", vllm=None, cache=folder / "cache", device=device)

    def call(self, op, **fields):
        """Gives None if the process dies instead of answering."""
        self.running, self.building = [], []
        print(json.dumps({"op": op, **fields}, default=str), file=self.child.stdin, flush=True)
        for line in self.child.stdout:
            answer = json.loads(line)
            if "running" not in answer:
                self.ended = answer.get("fatal", False)
                return answer
            (self.building if "building" in answer else self.running).append(answer["running"])
        self.ended = True
        return None

    def ok(self, op, **fields):
        answer = self.call(op, **fields)
        assert answer and answer["status"] == "ok", f"{answer}\n{self.log.read_text()}"
        return answer

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.communicate(timeout=120)
        if not self.ended:
            assert_no_sanitizer_report(self.log.read_text())
            assert self.child.returncode == 0, self.log.read_text()


class Host:
    """A measuring and a compiling process, and the binaries built so far."""

    def __init__(self, folder, **options):
        self.folder = folder
        self.measurer = Process("measure", folder, **options)
        self.compiler = Process("compile", folder, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.measurer, self.compiler:
            pass

    def plan(self, kernel, problem, batch, config):
        trials = [{"problem": problem, "batch": batch, "config": config}]
        return self.measurer.ok("plan", kernel=kernel, final=False, trials=trials)

    def build(self, kernel, problem, batch, config):
        plan = self.plan(kernel, problem, batch, config)
        assert plan["trials"][0]["status"] == "ok", plan
        folders = {key: self.folder / key for key in plan["trials"][0]["binaries"]}
        for key, folder in folders.items():
            if not folder.exists():
                folder.mkdir()
                self.compiler.ok(
                    "compile", kernel=kernel, recipe=plan["recipes"][key], folder=folder
                )
        return folders

    def request(self, kernel, problem, batch, configs, seed=1, **options):
        candidates = [
            {
                "config": config,
                "binaries": self.build(kernel, problem, batch, config) if config else {},
                "samples": 0,
                "check": True,
                **options,
            }
            for config in configs
        ]
        cell = {"problem": problem, "batch": batch}
        return {"kernel": kernel, **cell, "seed": seed, "final": False, "candidates": candidates}

    def measure(self, *args, **options):
        return self.measurer.ok("measure", **self.request(*args, **options))["candidates"]
