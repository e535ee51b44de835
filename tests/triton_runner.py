"""Drives real Triton runner processes as a worker does, for tests and GPU benchmarks."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

ROOT = Path(__file__).resolve().parent.parent
RUNNER = ROOT / "worker" / "runners" / "triton"
DENSE = ROOT / "kernels" / "vllm-fp8-gemm"
MOE = ROOT / "kernels" / "vllm-moe"
SOFTMAX = ROOT / "examples" / "kernels" / "softmax"
CPU = {"backend": "cpu", "uuid": "", "name": "Test CPU", "pci_id": "", "simulated": False}


def cell(kernel, batch, **fields):
    defaults = json.loads((kernel / "kernel.json").read_text())["problem"]
    return {"problem": {**defaults, **fields}, "batch": batch}


def tiles(m, n, k, group=1, warps=4, stages=3):
    return {
        "BLOCK_SIZE_M": m,
        "BLOCK_SIZE_N": n,
        "BLOCK_SIZE_K": k,
        "GROUP_SIZE_M": group,
        "num_warps": warps,
        "num_stages": stages,
    }


def passes(check):
    """The bounds of docs/measurement.md."""
    within = max(check["relative_l2"], check["worst_patch"]) < 2e-2
    sound = check["guards_intact"] and not check["non_finite"]
    return within and sound and check.get("layer_l2", 0) < 5e-2


class Process:
    def __init__(self, command, env=None):
        self.running, self.building = [], []
        self._process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **(env or {})},
        )
        self.pid = self._process.pid

    def ask(self, op, **request):
        self._process.stdin.write(json.dumps({"op": op, **request}, default=str) + "\n")
        self._process.stdin.flush()
        self.running, self.building = [], []
        while "running" in (answer := json.loads(self._process.stdout.readline())):
            (self.building if "building" in answer else self.running).append(answer["running"])
        return answer

    def expect(self, op, **request):
        answer = self.ask(op, **request)
        assert answer["status"] == "ok", answer
        return answer

    def close(self):
        self._process.communicate(timeout=120)


class Runner:
    """A measuring process and a compile pool. `main` replaces the runner's entry point."""

    def __init__(self, python, folder, vllm, device=CPU, slots=1, main=None, env=None, **more):
        self.folder = Path(folder)
        command = [python, main or RUNNER / "main.py"]
        self.card = Process([*command, "measure"], env)
        self.pool = [Process([*command, "compile"], env) for _ in range(slots)]
        self._idle = SimpleQueue()
        self._opening = opening = {"vllm": vllm, "cache": self.folder / "cache", "device": device}
        opening["engine"] = ROOT / "engine" / "vllm" / "inspector"
        opening["plugin"] = ROOT / "engine" / "vllm" / "plugin"
        opening |= more
        with ThreadPoolExecutor(slots + 1) as threads:
            processes = [self.card, *self.pool]
            self.opened, *_ = threads.map(lambda one: one.ask("open", **opening), processes)
        for process in self.pool:
            self._idle.put(process)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        for process in [self.card, *self.pool]:
            process.close()

    def reopen(self, **changes):
        """Starts afresh in the same measuring process, with another `vllm` or device fields."""
        vllm = changes.pop("vllm", self._opening["vllm"])
        device = {**self._opening["device"], **changes}
        return self.card.ask("open", **{**self._opening, "vllm": vllm, "device": device})

    def survey(self, kernel, cells):
        return self.card.ask("survey", kernel=kernel, cells=cells)

    def plan(self, kernel, trials, final=False):
        return self.card.expect("plan", kernel=kernel, trials=trials, final=final)

    def _compile_one(self, kernel, key, recipe):
        folder = self.folder / key
        if folder.exists():
            return {"status": "ok"}
        building = folder.with_suffix(".building")
        building.mkdir(parents=True, exist_ok=True)
        process = self._idle.get()
        try:
            answer = process.ask("compile", kernel=kernel, recipe=recipe, folder=building)
        finally:
            self._idle.put(process)
        if answer["status"] == "ok":
            building.rename(folder)
        return answer

    def compile(self, kernel, recipes):
        with ThreadPoolExecutor(len(self.pool)) as threads:
            answers = threads.map(lambda item: self._compile_one(kernel, *item), recipes.items())
            return dict(zip(recipes, answers, strict=True))

    def folders(self, keys):
        return {key: self.folder / key for key in keys}

    def candidates(self, kernel, where, configs, final=False, **settings):
        """Plans and compiles. A config of None is the vendor's library."""
        plan = self.plan(kernel, [{**where, "config": one} for one in configs if one], final)
        for answer in [*plan["trials"], *self.compile(kernel, plan["recipes"]).values()]:
            assert answer["status"] == "ok", answer
        planned = iter(plan["trials"])
        return [
            {
                "config": config,
                "binaries": self.folders(next(planned)["binaries"] if config else []),
                **{"samples": 1, "check": True, **settings},
            }
            for config in configs
        ]

    def send(self, kernel, where, candidates, final=False, seed=1):
        request = {**where, "seed": seed, "final": final, "candidates": candidates}
        return self.card.ask("measure", kernel=kernel, **request)

    def measure(self, kernel, where, configs, final=False, **settings):
        candidates = self.candidates(kernel, where, configs, final, **settings)
        answer = self.send(kernel, where, candidates, final)
        assert answer["status"] == "ok", answer
        return answer["candidates"]
