"""The same planted errors go through a real worker to each real runner, and end alike."""

import json
import re
from pathlib import Path

import pytest
from harness import TORCH_PYTHON
from mock.coordinator import kernel_hash

pytest_plugins = ["mock.fixtures"]

KERNELS = Path(__file__).with_name("kernels")
RUNNERS = ["native", "triton"]
# The last row is a patch of its own, and a work-group of its own.
CELL = [({"n": 32}, 129)]
OUTPUT, INPUTS, STALE, REPEATS, SPEED = (1 << bit for bit in range(5))

RIGHT = ["none", "tf32", "atomic"]
ALWAYS_WRONG = {
    "last_row": "relative error",
    "slightly_off": "overall is 0.015; the bound for float32 is 0.004",
    "unwritten": "32 output elements are unwritten",
    "wrong_state": "relative error overall",
    "changes_input": "changed its input x",
    "changes_weight": "changed its input w",
    "past_input": "wrote outside its input x",
    "past_output": "wrote outside its output",
    "stale_max": "depends on what the output held before (stale finite values)",
    "stale_min": "depends on what the output held before (stale finite values)",
    "stale_sum": "depends on what the output held before (stale NaN)",
}
# Triton's interpreter is watched for races. A native race shows by chance: see test_race.py.
SOMETIMES_WRONG = {
    "native": {"sometimes": "right only sometimes"},
    "triton": {"sometimes": "right only sometimes", "race": "right only sometimes"},
}


class Bench:
    def __init__(self, rig, runner):
        self.runner = runner
        python = {"TUNEFLEET_PYTHON": TORCH_PYTHON, "PYTHONDONTWRITEBYTECODE": 1}
        self.coordinator = rig.connect("--allow-kernel-code", env=python)
        self.job = 0

    def load(self, edit=("", ""), **keys):
        files = {path.name: path.read_text() for path in (KERNELS / self.runner).iterdir()}
        files = {name: text.replace(*edit) for name, text in files.items()}
        files["kernel.json"] = json.dumps(json.loads(files["kernel.json"]) | keys)
        self.job += 1
        sent = {"kernel_files_json": json.dumps(files), "kernel_hash": kernel_hash(files)}
        return self.coordinator.survey(CELL, "flawed", job=self.job, **sent)

    def trials(self, flaws, check=True, **more):
        configs = [{"FLAW": flaw} for flaw in flaws]
        return self.coordinator.run(CELL, configs, job=self.job, check=check, **more).trials


def assert_verdicts(bench, wrong, **more):
    """A right config follows each wrong one, and shares its request."""
    flaws = [*RIGHT, *(flaw for culprit in wrong for flaw in (culprit, "none"))]
    trials = bench.trials(flaws, **more)
    for flaw, trial in zip(flaws, trials, strict=True):
        assert trial.status == ("ok" if flaw in RIGHT else "wrong"), (flaw, trial.message)
        assert wrong.get(flaw, "") in trial.message, flaw
    return dict(zip(flaws, trials, strict=True))


@pytest.mark.parametrize("runner", RUNNERS)
def test_each_flaw_fails_its_own_trial_and_is_named(rig, runner):
    bench = Bench(rig, runner)
    assert not bench.load().refusal
    explored = assert_verdicts(bench, ALWAYS_WRONG)
    assert explored["none"].checks == OUTPUT | INPUTS | STALE | SPEED
    assert explored["none"].reference == {"triton": "adapter", "native": "default"}[runner]

    finals = assert_verdicts(bench, ALWAYS_WRONG | SOMETIMES_WRONG[runner], final=True)
    assert finals["none"].checks == OUTPUT | INPUTS | STALE | REPEATS | SPEED
    assert len(finals["none"].samples_us) == 3

    # What an unchecked trial has done is mended before the next check, on any cell.
    bench.trials(["changes_input", "changes_weight", "past_output"], check=False)
    other = bench.coordinator.run([({"n": 32}, 3)], [{"FLAW": "none"}], job=bench.job, check=True)
    assert [trial.status for trial in (*other.trials, *bench.trials(["none"]))] == ["ok", "ok"]

    bench.load(tolerance=0.02)
    lenient = bench.trials(["slightly_off", "last_row"])
    assert [trial.status for trial in lenient] == ["ok", "wrong"]
    assert 0.05 < float(re.search(r"worst 16x16 patch is ([\d.]+)", lenient[1].message)[1]) < 0.0701

    # A default that spoils its input still gives the reference, and fails alone.
    bench.load(reference="default", default={"FLAW": "changes_input"})
    right, default = bench.trials(["none", "changes_input"])
    assert (right.status, right.reference, default.status) == ("ok", "default", "wrong")
