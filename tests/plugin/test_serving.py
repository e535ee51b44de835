"""The plugin inside real vLLM, on stand-ins for an H100 and a B70, under Dynamo."""

import pytest

QKV, OUT, DOWN = "self_attn.qkv_proj", "self_attn.o_proj", "mlp.down_proj"
OWN_KERNEL, FP8_KERNEL = "small_fp8_gemm", "_w8a8_triton_block_scaled_mm"
TILES = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 128, "num_warps": 4}
OWN = {"implementation": "triton-fp8-gemm", "LEAST_BLOCK_M": 16, "BLOCK_N": 64, "K_BLOCKS": 1}
OWN |= {"SPLIT_K": 2, "SPLIT_WARPS": 0, "num_warps": 4, "num_stages": 1}
TRITON = {"implementation": "vllm-fp8-gemm", "GROUP_SIZE_M": 1, "num_stages": 2, **TILES}
CUTLASS = {"implementation": "CutlassFp8BlockScaledMMKernel"}
W8A16 = {"implementation": "fp8_gemm_w8a16"}
STOCK = {"implementation": "stock"}
OP = "tunefleet.gemm"


def ran(served):
    """By batch size: the one GEMM that ran, and the rows that it was given."""
    assert all(len(calls) == 1 for calls in served["calls"].values()), served["calls"]
    return {int(rows): tuple(calls[0]) for rows, calls in served["calls"].items()}


def has_op(served):
    (graph,) = served["graphs"]
    return any(OP in node for node in graph)


def test_one_trace_switches_by_batch_size_on_an_h100(h100):
    padded = STOCK | {"pad": 16}
    h100.write_table(512, 256, {1: OWN, 7: CUTLASS | {"pad": 4}, 8: TRITON, 16: STOCK, 31: padded})
    served = h100.serve(QKV, [1, 2, 5, 8, 16, 17, 20, 40])
    assert ran(served) == {
        1: (OWN_KERNEL, 1),
        2: ("deepgemm", 2),
        5: ("cutlass", 8),
        8: (FP8_KERNEL, 8),
        16: ("deepgemm", 16),
        17: ("deepgemm", 32),
        20: ("deepgemm", 20),
        40: ("deepgemm", 40),
    }
    assert has_op(served) and served["error"] < 0.01
    (line,) = served["log"]
    assert line.startswith("tunefleet plugin took over 2 layers: 2 of 512x256 (table ")
    assert "it leaves 2 of 256x256, 2 of 256x384, 2 of 768x256: there is no table" in line
    assert {name for name, _ in served["warm_up"]} == {name for name, _ in ran(served).values()}


def test_an_unquantised_draft_model_does_not_make_the_plugin_look_absent(h100):
    h100.write_table(512, 256, {1: OWN})
    served = h100.serve(QKV, [1], draft=True)
    assert ran(served) == {1: (OWN_KERNEL, 1)}
    assert "took over" in served["log"][0] and "leaves a further model" in served["log"][1]


def test_one_trace_switches_between_a_16_bit_and_a_quantised_input_on_a_b70(b70):
    b70.write_table(512, 256, {1: W8A16, 4: OWN, 8: TRITON})
    served = b70.serve(QKV, [1, 4, 8, 9])
    names = [name for name, _ in ran(served).values()]
    assert sorted(names) == sorted(["w8a16", OWN_KERNEL, FP8_KERNEL, "onednn"])
    assert ran(served)[1] == ("w8a16", 1) and ran(served)[9] == ("onednn", 9)
    # W8A16 is nearer to the truth than stock, by the rounding of the input.
    assert has_op(served) and served["error"] < 0.05


@pytest.mark.parametrize(("platform", "stock"), [("cuda", "cutlass"), ("xpu", "scaled_mm_kernel")])
def test_int8_layers_switch_too(cards, platform, stock):
    card = cards(platform)
    tuned = {"implementation": "vllm-int8-gemm", "num_stages": 2, **TILES}
    choices = {1: tuned, 31: {"implementation": "torch._int_mm", "pad": 16}}
    card.write_table(512, 256, choices, "int8")
    served = card.serve(QKV, [1, 17, 40], quant="int8")
    assert ran(served) == {1: ("scaled_mm_kernel", 1), 17: ("_int_mm", 32), 40: (stock, 40)}
    assert has_op(served) and served["error"] < 0.01


def test_a_rank_takes_the_table_of_its_share(h100):
    h100.write_table(256, 256, {4: TRITON})
    h100.write_table(256, 128, {4: OWN | {"SPLIT_K": 1}})
    served = h100.serve(OUT, [4, 5], flags=["-tp", "2"], model={"intermediate_size": 512})
    assert ran(served) == {4: (OWN_KERNEL, 4), 5: ("deepgemm", 5)} and served["error"] < 0.01


def test_lora_on_top_runs_the_choice(h100):
    h100.write_table(256, 384, {4: OWN})
    served = h100.serve(DOWN, [4, 5], flags=["--enable-lora"])
    assert ran(served) == {4: (OWN_KERNEL, 4), 5: ("deepgemm", 5)} and served["error"] < 0.01


@pytest.mark.parametrize(("capturing", "name"), [(True, OWN_KERNEL), (False, "deepgemm")])
def test_a_choice_for_graphs_runs_only_in_a_capture(h100, capturing, name):
    h100.write_table(256, 256, {4: OWN | {"graphs_only": 1}})
    served = h100.serve(OUT, [4], capturing=capturing)
    assert ran(served) == {4: (name, 4)} and [OWN_KERNEL, 4] in served["warm_up"]


def test_a_changed_table_changes_the_key_of_the_compile_cache(h100):
    def factor(choice):
        h100.write_table(256, 256, {4: choice})
        return h100.serve(OUT, [])["compile_factor"]

    first = factor(OWN)
    assert first and factor(TRITON) != first and factor(OWN) == first and not factor(STOCK)


def cut_short(path):
    path.write_text(path.read_text()[:-9])


def edited(path):
    path.write_text(path.read_text().replace('"to": 4', '"to": 8'))


def nested(path):
    path.write_text("[" * 100_000)


ASIDE = {
    "cut short": ({"spoil": cut_short}, "is damaged, so export it again"),
    "edited": ({"spoil": edited}, "does not match its checksum"),
    "nested deeply": ({"spoil": nested}, "is damaged"),
    "no table": ({"spoil": lambda path: path.unlink()}, "has no table"),
    "a later format": ({"table": {"format": 2}}, "the format of another tunefleet"),
    **{
        f"another {name}": ({"environment": {name: "other"}}, f"({name} is ")
        for name in ("card", "vllm", "torch", "triton", "triton-fp8-gemm", "flashinfer-python")
    },
    "another stock": ({"table": {"stock": "Marlin"}}, "and was Marlin when they were tuned"),
    "batch invariance": ({"variables": {"VLLM_BATCH_INVARIANT": "1"}}, "VLLM_BATCH_INVARIANT"),
    "a disabled backend": (
        {"variables": {"VLLM_DISABLED_KERNELS": "TritonFp8BlockScaledMMKernel"}},
        "vllm-fp8-gemm cannot be used",
    ),
    "an unknown implementation": ({"choice": {"implementation": "new"}}, "does not have it"),
    "a choice that raises": ({"choice": {"implementation": "triton-fp8-gemm"}}, "KeyError"),
    "sleep mode": ({"choice": OWN, "flags": ["--enable-sleep-mode"]}, "sleep mode"),
}


@pytest.mark.parametrize(("case", "reason"), ASIDE.values(), ids=ASIDE)
def test_it_stands_aside_with_one_line_and_stock_serves(h100, case, reason):
    table = {"environment": h100.environment | case.get("environment", {}), **case.get("table", {})}
    path = h100.write_table(256, 256, {4: case.get("choice", TRITON)}, **table)
    case.get("spoil", str)(path)
    served = h100.serve(OUT, [4], variables=case.get("variables", {}), flags=case.get("flags", []))
    (line,) = served["log"]
    assert line.startswith("tunefleet plugin stands aside: ") and reason in line
    assert ran(served) == {4: ("deepgemm", 4)} and served["error"] == 0
    assert not has_op(served) and not served["compile_factor"]


def test_switched_off_it_does_and_says_nothing(h100):
    h100.write_table(256, 256, {4: TRITON})
    served = h100.serve(OUT, [4], variables={"TUNEFLEET_PLUGIN": "off"})
    assert served["log"] == [] and ran(served) == {4: ("deepgemm", 4)}
