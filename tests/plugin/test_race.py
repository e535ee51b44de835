"""What the real runner races on the stand-in cards, and why it leaves the rest out."""

import pytest
from triton_runner import ROOT, cell

OWN, TRITON, W8A16 = "triton-fp8-gemm", "vllm-fp8-gemm", "fp8_gemm_w8a16"
CUTLASS = "CutlassFp8BlockScaledMMKernel"
CHOICE = ROOT / "kernels" / "vllm-fp8-choice"


def raced(notes):
    return {each["implementation"] for each in notes["candidates"]}


def test_an_h100_races_other_classes_and_pads_only_ragged_sizes(h100):
    aligned, ragged = h100.notes(batch=16), h100.notes(batch=15)
    assert aligned["stock_kernel"] == "DeepGemmFp8BlockScaledMMKernel"
    assert {CUTLASS, TRITON, OWN} <= raced(aligned) and W8A16 not in raced(aligned)
    assert all(aligned["dropped"].values()) and not raced(aligned) & aligned["dropped"].keys()
    assert not any("pad" in each for each in aligned["candidates"])
    assert {"implementation": CUTLASS, "pad": 4} in ragged["candidates"]
    assert {"implementation": TRITON, "tuned": True} in ragged["candidates"]


def test_a_backend_that_the_user_barred_is_not_raced(h100):
    notes = h100.notes(flags=["--linear-backend", "cutlass"])
    assert notes["stock_kernel"] == CUTLASS and raced(notes) == {OWN, "stock"}
    assert notes["dropped"][TRITON] == "--linear-backend bars it"


@pytest.mark.parametrize(
    ("shape", "reason"), [({}, None), ({"N": 320}, "ragged N"), ({"K": 128}, "single K block")]
)
def test_a_b70_races_w8a16_only_where_it_reads_the_scales_rightly(b70, shape, reason):
    notes = b70.notes(**shape)
    assert notes["stock_kernel"] == "XPUFp8BlockScaledMMKernel" and {TRITON, OWN} <= raced(notes)
    assert reason in notes["dropped"][W8A16] if reason else W8A16 in raced(notes)


def test_int8_races_tuned_triton_and_torch(b70):
    assert raced(b70.notes("int8", batch=16)) == {"vllm-int8-gemm", "torch._int_mm"}


@pytest.mark.parametrize("n", [256, 320])
def test_each_implementation_is_validated_from_the_16_bit_input(b70, n):
    tiles = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1}
    names = ["stock", W8A16] if n == 256 else ["stock"]
    configs = [{"implementation": name} for name in names] + [{"implementation": TRITON, **tiles}]
    answers = b70.runner.measure(CHOICE, cell(CHOICE, 3, N=n, K=256), configs, final=True)
    assert [answer["status"] for answer in answers] == ["ok"] * len(configs), answers
    stock, *others, triton = [answer["check"]["relative_l2"] for answer in answers]
    assert 0.01 < stock < 0.05 and triton == pytest.approx(stock, rel=0.05)
    assert all(error < stock / 4 for error in others)
