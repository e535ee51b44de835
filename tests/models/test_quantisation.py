"""Which kernels a checkpoint's format needs, and whether vLLM can reach them."""

import pytest
from harness import VLLM, run_json
from models.samples import (
    BLOCK_FP8,
    built_in,
    compressed_tensors,
    dense,
    fp8_group,
    integer_group,
    problems,
    save,
    shapes_of,
)

GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": True, "desc_act": False}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True}
INT4 = compressed_tensors(integer_group())
DENSE, MOE = "--linear-backend triton", "--moe-backend triton"
WNA16 = "--quantization moe_wna16 --moe-backend triton"


def quantised(name, quantisation, *flags):
    return shapes_of(built_in(name, quantization_config=quantisation), *flags)


def tuned_layers(answer):
    return {row["layer"]: row["count"] for row in answer["layers"] if row["kernels"]}


@pytest.mark.parametrize(
    ("quantisation", "expected"),
    [
        (None, {"quant": "none"}),
        (BLOCK_FP8, {"quant": "fp8-block", "block_n": 128, "block_k": 128}),
        ({"quant_method": "fp8"}, {"quant": "fp8-tensor", "block_n": 0}),
        (compressed_tensors(fp8_group(block_structure="64x128")), {"block_n": 64, "block_k": 128}),
        (GPTQ, {"quant": "w4a16", "group_size": 128, "zero_points": 0}),
        (GPTQ | {"bits": 8}, {"quant": "w8a16"}),
        (AWQ, {"quant": "w4a16", "zero_points": 1}),
        (compressed_tensors(integer_group(group_size=32, symmetric=False)), {"zero_points": 1}),
    ],
)
def test_experts_are_tuned_as_they_are_stored(quantisation, expected):
    [problem] = problems(quantised("qwen3-30b-a3b", quantisation), "vllm-moe")
    assert problem.items() >= expected.items()


def test_one_campaign_takes_dense_layers_and_experts():
    answer = run_json("shapes", "--model", "qwen3-30b-a3b-fp8")
    assert [job["kernel"] for job in answer["jobs"]] == ["vllm-fp8-gemm", "vllm-moe"]


def test_int4_experts_have_their_logical_width_and_vllms_group():
    """A tuner wrote int4 files under half of N, so the server never found them."""
    [problem] = problems(quantised("qwen3-30b-a3b", GPTQ, "--tp", 4), "vllm-moe")
    assert (problem["N"], problem["group_size"]) == (192, 64)


@pytest.mark.parametrize("inside", [True, False])
def test_quantisation_is_found_at_either_level(inside):
    ignore = ["lm_head", "re:.*self_attn.*", "re:.*shared_experts.*", r"re:.*mlp\.(gate|down)_proj"]
    quantisation = {"quantization_config": compressed_tensors(integer_group(), ignore=ignore)}
    text = built_in("deepseek-v3", quantization_config=None) | (quantisation if inside else {})
    config = {"architectures": ["KimiK25ForConditionalGeneration"], "text_config": text}
    answer = shapes_of(config | ({} if inside else quantisation))
    stored = {row["layer"]: row["sizes"]["quant"] for row in answer["layers"]}
    assert {layer: quant for layer, quant in stored.items() if quant != "none"} == {
        "experts": "w4a16"
    }
    assert len(dense(answer)) == 8


@pytest.mark.parametrize(
    ("key", "patterns", "changed"),
    [
        ("modules_to_not_convert", ["lm_head", "model.layers.0.mlp.gate"], {}),
        ("modules_to_not_convert", ["model.layers.1.mlp"], {"gate_up_proj": 35, "down_proj": 35}),
        ("modules_to_not_convert", ["model.visual.layers.0.mlp"], {}),
        ("ignored_layers", ["model.layers.*.self_attn"], {"qkv_proj": 0, "o_proj": 0}),
        ("ignored_layers", [f"model.layers.3.self_attn.{x}_proj" for x in "qkv"], {"qkv_proj": 35}),
        ("ignore", [r"re:.*layers\.[0-9]\..*down_proj$"], {"down_proj": 26}),
    ],
)
def test_ignored_modules_are_not_tuned(key, patterns, changed):
    answer = quantised("qwen3-8b", BLOCK_FP8 | {key: patterns})
    counts = dict.fromkeys(["qkv_proj", "o_proj", "gate_up_proj", "down_proj"], 36) | changed
    assert tuned_layers(answer) == {layer: count for layer, count in counts.items() if count}
    assert len(dense(answer)) == len(tuned_layers(answer))


def test_a_group_that_names_a_module_comes_before_one_for_all():
    groups = compressed_tensors(integer_group(), fp8_group(["re:.*self_attn.*"]))
    answer = quantised("qwen3-30b-a3b", groups)
    assert len(problems(answer, "vllm-fp8-gemm")) == 2
    assert [problem["quant"] for problem in problems(answer, "vllm-moe")] == ["w4a16"]


def test_quantisation_may_lie_in_a_file_of_its_own():
    save({"bits": 4, "group_size": 64}, "model/quantize_config.json")
    [problem] = problems(shapes_of(built_in("qwen3-30b-a3b")), "vllm-moe")
    assert (problem["quant"], problem["group_size"]) == ("w4a16", 64)


def test_dense_int4_is_tuned_only_for_our_own_kernel_and_only_when_asked():
    groups = compressed_tensors(integer_group(symmetric=False, actorder="group"))
    answer = quantised("qwen3-0.6b", groups)
    assert not answer["jobs"]
    assert "--kernel native-wna16-gemm" in answer["warnings"][0]
    answer = quantised("qwen3-0.6b", groups, "--kernel", "native-wna16-gemm")
    expected = {"N": 4096, "K": 1024, "bits": 4, "group_size": 128, "zero_points": 1, "g_idx": 1}
    assert problems(answer, "native-wna16-gemm")[0].items() >= expected.items()


def test_fp8_by_channel_is_not_block_fp8():
    groups = compressed_tensors(fp8_group(strategy="channel", block_structure=None))
    answer = quantised("qwen3-30b-a3b", groups)
    assert tuned_layers(answer) == {"experts": 48}


# The flags for an unknown or older vLLM, and for 0.35.
@pytest.mark.parametrize(
    ("quantisation", "platform", "older", "recent"),
    [
        (None, "xpu", MOE, MOE),
        (BLOCK_FP8, "xpu", f"{DENSE} {MOE}", f"{DENSE} {MOE}"),
        (compressed_tensors(fp8_group()), "xpu", MOE, f"{DENSE} {MOE}"),
        (compressed_tensors(fp8_group()), "cuda", f"{DENSE} {MOE}", f"{DENSE} {MOE}"),
        (GPTQ, "xpu", WNA16, WNA16),
        (GPTQ | {"desc_act": True}, "xpu", "", ""),
        (AWQ, "xpu", "", ""),
        (AWQ, "cuda", "", WNA16),
        (INT4, "xpu", "", MOE),
        ({"quant_method": "mxfp4"}, "cuda", "", ""),
        (
            compressed_tensors(integer_group(), fp8_group(["re:.*o_proj"])),
            "cuda",
            "",
            f"{DENSE} {MOE}",
        ),
    ],
)
def test_only_flags_that_cannot_stop_the_server_are_given(quantisation, platform, older, recent):
    """Tuned files went unused until serving flags were set, and a wrong flag ends the server."""
    for flags, expected in (([], older), (["--vllm", VLLM], recent)):
        answer = quantised("qwen3-30b-a3b", quantisation, "--platform", platform, *flags)
        assert " ".join(answer["models"][0]["serve_flags"]) == expected
        for row in answer["layers"]:
            assert row["reachable"] == bool(row["serve_flags"]) != bool(row["reason"])


def test_assuming_block_fp8_says_what_the_files_will_serve():
    [older] = run_json("shapes", "--model=qwen3-8b", "--quant=fp8-block")["warnings"]
    [recent] = run_json("shapes", "--model=qwen3-8b", "--quant=fp8-block", "--vllm", VLLM)[
        "warnings"
    ]
    assert "online FP8 has no blocks" in older
    assert "--quantization fp8_per_block" in recent
