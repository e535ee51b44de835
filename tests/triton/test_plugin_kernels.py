"""The kernels that only the plugin runs: right in the interpreter, and compiled for an H100."""

import pytest
from triton_runner import ROOT, cell, passes

OWN, INT8 = ROOT / "kernels" / "triton-fp8-gemm", ROOT / "kernels" / "vllm-int8-gemm"
TILES = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "num_warps": 4}


def own(block_n, k_blocks=1, split_k=1, split_warps=0):
    return {
        "LEAST_BLOCK_M": 8,
        "BLOCK_N": block_n,
        "K_BLOCKS": k_blocks,
        "SPLIT_K": split_k,
        "SPLIT_WARPS": split_warps,
        "num_warps": 4,
        "num_stages": 3,
    }


@pytest.mark.parametrize(
    ("batch", "dtype"), [(1, "bfloat16"), (5, "float16"), (16, "bfloat16"), (70, "bfloat16")]
)
def test_our_gemm_is_right_with_a_ragged_n_and_an_uneven_split(interpreter, batch, dtype):
    configs = [own(64), own(64, 2, 2), own(32, 2, 1, 1), own(64, 1, 4), own(128, 2, 4, 1)]
    where = cell(OWN, batch, N=200, K=768, dtype=dtype)
    for answer in interpreter.measure(OWN, where, configs + [own(16, 2)] * (batch == 1)):
        assert answer["status"] == "ok" and passes(answer["check"]), answer


def test_our_gemm_has_a_binary_for_each_tile_of_rows_and_none_for_a_shape(h100):
    sizes = [(1, 4096), (2, 4096), (8, 6144), (9, 4096), (16, 512), (17, 4096), (500, 4096)]
    plans = h100.survey(OWN, [cell(OWN, m, N=n, K=n) for m, n in sizes])["plans"]
    classes = [plan["specialisation"] for plan in plans]
    assert [classes.index(name) for name in classes] == [0, 1, 1, 3, 3, 5, 6]


def test_vllms_int8_gemm_is_right_and_defaults_to_its_fixed_tiles(interpreter):
    where = cell(INT8, 5, N=200, K=320)
    (plan,) = interpreter.survey(INT8, [where])["plans"]
    assert plan["default"] == {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 256}
    for answer in interpreter.measure(INT8, where, [plan["default"], TILES]):
        assert answer["status"] == "ok" and passes(answer["check"]), answer


@pytest.mark.parametrize(
    ("kernel", "batch", "config"),
    [(OWN, 1, own(2, 8)), (OWN, 8, own(16, 4, 1, 1)), (OWN, 32, own(64, 2, 2)), (INT8, 16, TILES)],
)
def test_they_compile_and_launch(h100, kernel, batch, config):
    (answer,) = h100.measure(kernel, cell(kernel, batch, N=256, K=1024), [config], check=False)
    assert answer["status"] == "ok" and answer["samples_us"], answer
