"""vLLM's Mamba decode step, executed in Triton's interpreter and compiled for an H100."""

import pytest
from harness import VLLM
from models.vllm_loaders import Server
from triton_runner import ROOT, cell, passes

MAMBA = ROOT / "kernels" / "vllm-mamba-decode"
SOURCE = "model_executor/layers/mamba/ops/mamba_ssm.py"
SMALL = {"heads": 4, "headdim": 24, "dstate": 20, "groups": 2}
CONFIG = {"BLOCK_SIZE_M": 16, "num_warps": 4}


@pytest.mark.parametrize("state", ["float32", "bfloat16"])
def test_the_output_and_the_state_are_right(interpreter, state):
    where = cell(MAMBA, 3, **SMALL, cache_dtype=state)
    (found,) = interpreter.measure(MAMBA, where, [CONFIG], final=True, samples=2)
    assert found["status"] == "ok" and passes(found["check"]), found
    assert [out["type"] for out in found["check"]["launches"][0]["outputs"]] == ["bfloat16", state]


def test_a_state_that_is_not_stored_is_caught(interpreter, with_vllm, edited_vllm):
    def forget(text):
        return text.replace("tl.store(dst_state_ptrs, state, mask=mask)", "pass")

    with_vllm(edited_vllm(SOURCE, forget))
    (found,) = interpreter.measure(MAMBA, cell(MAMBA, 2, **SMALL), [CONFIG])
    output, state = found["check"]["launches"][0]["outputs"]
    assert output["relative_l2"] < 0.01 and state["relative_l2"] > 0.3


def test_the_shipped_entry_is_found_by_sequences_times_heads(h100):
    server = Server(VLLM / "vllm", "NVIDIA H100 80GB HBM3")
    asked = [(1, 64), (8, 8), (32, 64), (256, 16)]
    cells = [cell(MAMBA, batch, heads=heads, groups=8) for batch, heads in asked]
    for (batch, heads), plan in zip(asked, h100.survey(MAMBA, cells)["plans"], strict=True):
        assert tuple(plan["shipped"].values()) == server.mamba(64, 128, batch, heads, "float32", 0)
        assert plan["default"] == {"BLOCK_SIZE_M": 4, "num_warps": 4}


def test_the_kernel_is_compiled_for_the_server_s_views(h100):
    trials = [{**cell(MAMBA, 2, heads=8), "config": CONFIG}]
    (recipe,) = h100.plan(MAMBA, trials)["recipes"].values()
    _, signature, constants, _ = recipe["source"]
    names = [name for name, _ in signature["dict"]]
    assert [{"tuple": [names.index("TIE_HDIM")]}, True] in constants["dict"]
    (found,) = h100.measure(MAMBA, cell(MAMBA, 2, heads=8), [CONFIG], check=False)
    assert found["status"] == "ok", found
