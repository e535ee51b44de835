"""vLLM's LoRA kernels, executed in Triton's interpreter and compiled for an H100."""

import pytest
from models.vllm_loaders import Server
from triton_runner import ROOT, cell, passes

SHRINK, EXPAND = ROOT / "kernels" / "vllm-lora-shrink", ROOT / "kernels" / "vllm-lora-expand"
SPLIT = {"block_m": 16, "block_n": 16, "block_k": 64, "split_k": 4}
WIDE = {"block_m": 16, "block_n": 128, "block_k": 16}
QKV = {"hidden": 256, "slices": 3, "max_loras": 4}


@pytest.mark.parametrize(
    ("kernel", "batch", "problem"),
    [
        (SHRINK, 1, {"hidden": 256}),
        (SHRINK, 7, {"hidden": 200, "slices": 3, "max_loras": 4, "rank": 8}),
        (SHRINK, 260, {"hidden": 64, "max_loras": 3, "dtype": "float16", "rank": 1}),
        (EXPAND, 1, {"hidden": 200, "max_loras": 2}),
        (EXPAND, 7, {"hidden": 160, "slices": 3, "widths": "160-40-40", "max_loras": 4}),
        (EXPAND, 19, {"hidden": 64, "slices": 2, "rank": 40, "add_inputs": 0, "dtype": "float16"}),
    ],
    ids=lambda value: getattr(value, "name", str(value)),
)
def test_both_steps_are_right(interpreter, kernel, batch, problem):
    config = SPLIT if kernel == SHRINK else WIDE
    where = cell(kernel, batch, **problem)
    (found,) = interpreter.measure(kernel, where, [config], final=batch == 1, eager=True)
    assert found["status"] == "ok" and passes(found["check"]), found


@pytest.mark.parametrize(
    ("kernel", "old", "new"),
    [
        (SHRINK, "lora_d0_stride * lora_index", "lora_d0_stride * 0"),
        (EXPAND, "tiled_c += tiled_out", "pass"),
    ],
    ids=["another adapter", "the base output lost"],
)
def test_a_wrong_kernel_is_caught(interpreter, with_vllm, edited_vllm, kernel, old, new):
    path = "lora/ops/triton_ops/kernel_utils.py"
    with_vllm(edited_vllm(path, lambda text: text.replace(old, new)))
    where = cell(kernel, 2, hidden=64, max_loras=2)
    (found,) = interpreter.measure(kernel, where, [SPLIT if kernel == SHRINK else WIDE])
    assert found["check"]["relative_l2"] > 0.3


@pytest.mark.parametrize("widths", ["64-x", "64-8-8", "32-8"])
def test_widths_that_are_not_the_layers_are_refused(interpreter, widths):
    answer = interpreter.survey(EXPAND, [cell(EXPAND, 1, hidden=64, slices=2, widths=widths)])
    assert answer["status"] == "unsupported" and "widths must be" in answer["message"]


@pytest.mark.parametrize("kernel", [SHRINK, EXPAND], ids=["shrink", "expand"])
def test_the_default_is_what_a_stock_server_takes(h100, kernel, tmp_path):
    step, stock = kernel.name.removeprefix("vllm-lora-"), Server(tmp_path, "H100")
    asked = [(batch, slices) for batch in (1, 127, 128) for slices in (1, 2)]
    cells = [cell(kernel, batch, hidden=4096, slices=slices) for batch, slices in asked]
    for (batch, slices), plan in zip(asked, h100.survey(kernel, cells)["plans"], strict=True):
        assert plan["default"] | {"max_nreg": None} == stock.lora(step, 2, batch, 4096, 16, slices)
        assert plan["notes"]["stock_kernel"] == f"_lora_{step}_kernel"


@pytest.mark.parametrize(
    ("kernel", "problem", "config"),
    [(SHRINK, QKV, SPLIT), (EXPAND, QKV | {"widths": "256-64-64"}, WIDE)],
    ids=["shrink", "expand"],
)
def test_slices_compile_for_an_h100_and_are_timed_outside_the_cache(h100, kernel, problem, config):
    # The scripted card takes 5 us a warp, or half of that if it has just seen the same table.
    where = cell(kernel, 1, **problem)
    (found,) = h100.measure(kernel, where, [config], final=True, check=False, eager=True)
    assert found["samples_us"] == [pytest.approx(20, rel=0.05)]
