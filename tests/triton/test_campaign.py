"""Whole campaigns on the real Triton runner, in Triton's interpreter."""

import json
from pathlib import Path

from harness import TORCH_PYTHON, VLLM, run

INTERPRETED = {"TRITON_INTERPRET": 1}
PLANTED = Path(__file__).with_name("planted")


def tune(state, out, *flags):
    where = ["--state", state, "--out", out, "--python", TORCH_PYTHON, "--vllm", VLLM]
    run("tune", *where, *flags, env=INTERPRETED)
    files = json.loads((out / "tunefleet-manifest.json").read_text())["files"]
    return {file["kernel"]: json.loads((out / name).read_text()) for name, file in files.items()}


def test_a_planted_error_never_wins_however_fast(state, scratch):
    found = tune(
        state, scratch / "out", "--kernel", PLANTED, "--shape", "256x256", "--search", "exhaustive"
    )
    assert found == {"planted": {"32": {"FAULT": "none"}}}


def test_a_kernel_is_tuned_over_the_space_of_its_autotune_decorator(state, scratch):
    found = tune(state, scratch / "out", "--kernel", PLANTED.with_name("autotuned"))
    assert found["doubled"]["2"]["BLOCK"] == 64 and found["doubled"]["2"]["num_warps"] == 2
