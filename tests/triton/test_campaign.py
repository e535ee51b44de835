"""Whole campaigns on the real Triton runner, in Triton's interpreter."""

import json
from pathlib import Path

import pytest
from harness import ROOT, TORCH_PYTHON, VLLM, run
from triton_runner import SOFTMAX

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

    page = (ROOT / "docs" / "triton-kernels.md").read_text()
    loader = {}
    exec(page.split("```python\nimport json\n")[1].split("```")[0], {"json": json}, loader)
    (file,) = (scratch / "out").glob("kernel=*")
    assert loader["tuned_config"](file, 5) == found["doubled"]["2"]


def test_the_page_shows_the_example_as_it_is():
    page = (ROOT / "docs" / "triton-kernels.md").read_text()
    for name in ("kernel.json", "adapter.py"):
        assert (SOFTMAX / name).read_text() in page


@pytest.mark.full
def test_the_example_tunes(state, scratch):
    flags = ["--kernel", SOFTMAX, "--shape", "300", "--batch-sizes", "1,2", "--budget", "4"]
    entries = tune(state, scratch / "out", *flags)["softmax"]
    assert [sorted(entries[batch]) for batch in ("1", "2")] == [["BLOCK", "num_warps"]] * 2
