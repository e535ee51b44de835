"""--from-log with --model: the model completes what the log misses, and adds nothing."""

import pytest
from harness import ROOT, run, run_json
from models.samples import HYBRID, dense_name, missed, moe_name, problems, save

SERVING = ROOT / "tests" / "data" / "serving"
MAMBA = "headdim=64,dstate=128,device_name=NVIDIA_L40S,cache_dtype=float16.json"
BLOCKS = ",dtype=fp8_w8a8,block_shape=[128,128]"


def shapes(log, *flags):
    return run_json("shapes", "--from-log", save(log, "server.log"), *flags)


def test_dense_files_bring_their_own_split_and_no_other():
    answer = shapes(missed(dense_name(3072, 4096)), "--model", "qwen3-8b-fp8")
    assert [(row["layer"], row["tp"], row["count"]) for row in answer["layers"]] == [
        ("qkv_proj", 2, 36)
    ]


@pytest.mark.parametrize(
    ("held", "width", "ep", "top_k"),
    [(18, 2048, 16, 8), (257, 256, 1, 9), (43, 2048, 6, 8), (32, 2048, 8, 8)],
    ids=["redundant", "fused shared", "uneven", "even"],
)
def test_counts_of_experts_that_the_server_changed(held, width, ep, top_k):
    ranks = "non-default args: {'tensor_parallel_size': 6}\n" if held == 43 else ""
    answer = shapes(ranks + missed(moe_name(held, width, BLOCKS)), "--model", "deepseek-v3")
    (found,) = problems(answer, "vllm-moe")
    assert [found[key] for key in ("E", "hidden", "ep", "top_k")] == [held, 7168, ep, top_k]
    assert len(answer["jobs"]) == 1 and bool(answer["warnings"]) == (held != 32)


def test_a_mamba_file_needs_the_model_for_its_heads():
    assert "--model would complete it" in shapes(missed(MAMBA))["warnings"][0]
    answer = shapes(missed(MAMBA), "--model", save(HYBRID))
    (found,) = problems(answer, "vllm-mamba-decode")
    assert (found["heads"], found["cache_dtype"], len(answer["jobs"])) == (16, "float16", 1)


def test_lora_files_take_the_rank_from_the_server_s_arguments():
    log = "non-default args: {'enable_lora': True, 'max_loras': 4, 'max_lora_rank': 32}\n"
    log += "WARNING No LoRA kernel configs found in /srv/empty/NVIDIA_H100_80GB_HBM3_SHRINK.json\n"
    answer = shapes(log, "--model", "qwen3-8b-fp8")
    assert [job["kernel"] for job in answer["jobs"]] == ["vllm-lora-expand", "vllm-lora-shrink"]
    assert {(row["rank"], row["max_loras"]) for row in answer["lora"]} == {(32, 4)}


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (missed(moe_name(256, 14336)), "Marlin kernel of an older vLLM"),
        (missed("H=4096," + moe_name()), "a fork of it may"),
        (
            "Using default MoE kernel config. Config file not found at /sglang/srt/" + moe_name(),
            "the log is SGLang's",
        ),
    ],
)
def test_a_file_that_is_left_out_is_named_with_the_reason(log, reason):
    answer = shapes(log, "--model", "deepseek-v3")
    assert not answer["jobs"] and reason in answer["warnings"][0]


def test_a_stock_log_tells_what_the_server_runs():
    said = run("shapes", "--from-log", SERVING / "0.35-stock-start.log").stderr
    assert "144 linear layers with DeepGemmFp8BlockScaledMMKernel, which reads no tuned" in said
