"""The weight shapes of each family, and the problems and batch sizes that come of them."""

import pytest
from harness import ROOT, VLLM, run, run_json
from models.samples import built_in, dense, dense_name, entries, experts, problems, shapes_of
from models.vllm_loaders import DENSE_FOLDER

V3_TP8 = "2112x7168 3072x1536 4096x512 7168x2048 4608x7168 7168x2304 512x7168 7168x256"
V3_TP16 = "2112x7168 1536x1536 2048x512 7168x1024 2304x7168 7168x1152 256x7168 7168x128"
V2_LITE = "3072x2048 576x2048 4096x512 2048x2048 21888x2048 2048x10944 5632x2048 2048x2816"
QWEN3_NEXT = "9216x2048 2048x4096 12288x2048 1024x2048 2048x512 64x2048"
VLLM_BATCHES = [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096]

# The flags, each dense NxK, and the experts' (E, N, hidden size, top-k).
EXPECTED = [
    ("deepseek-v3 --tp 8", V3_TP8, (256, 256, 7168, 8)),
    ("deepseek-v3 --tp 8 --ep", V3_TP8, (32, 2048, 7168, 8)),
    ("deepseek-v3 --tp 16", V3_TP16, (256, 128, 7168, 8)),
    ("deepseek-v3.2 --tp 8", V3_TP8 + " 8192x1536", (256, 256, 7168, 8)),
    ("deepseek-v2-lite", V2_LITE, (64, 1408, 2048, 6)),
    ("llama-3.1-8b", "6144x4096 4096x4096 28672x4096 4096x14336", None),
    ("llama-3.1-8b --tp 16", "512x4096 4096x256 1792x4096 4096x896", None),
    ("qwen3-8b", "6144x4096 4096x4096 24576x4096 4096x12288", None),
    ("qwen3-8b-fp8", "6144x4096 4096x4096 24576x4096 4096x12288", None),
    ("qwen2.5-7b", "4608x3584 3584x3584 37888x3584 3584x18944", None),
    ("qwen3-0.6b", "4096x1024 1024x2048 6144x1024 1024x3072", None),
    ("qwen3-30b-a3b", "5120x2048 2048x4096", (128, 768, 2048, 8)),
    ("qwen3-30b-a3b-fp8 --tp 2", "2560x2048 2048x2048", (128, 384, 2048, 8)),
    ("qwen3-30b-a3b-fp8 --tp 4", "1280x2048 2048x1024", (128, 192, 2048, 8)),
    ("qwen3-30b-a3b-fp8 --tp 8", "768x2048 2048x512", (128, 96, 2048, 8)),
    ("mixtral-8x7b", "6144x4096 4096x4096", (8, 14336, 4096, 2)),
    ("mixtral-8x7b --tp 2", "3072x4096 4096x2048", (8, 7168, 4096, 2)),
    ("mixtral-8x7b --tp 4", "1536x4096 4096x1024", (8, 3584, 4096, 2)),
    ("mixtral-8x7b --tp 8", "768x4096 4096x512", (8, 1792, 4096, 2)),
    ("qwen3-next-80b-a3b", QWEN3_NEXT, (512, 512, 2048, 10)),
    ("qwen3.5-35b-a3b", QWEN3_NEXT, (256, 512, 2048, 8)),
    ("glm-4.5 --tp 4", "3584x5120 5120x3072 6144x5120 768x5120 5120x384", (160, 384, 5120, 8)),
    ("gpt-oss-20b", "5120x2880 2880x4096", (32, 2880, 2880, 4)),
    ("minimax-m2.5", "8192x3072 3072x6144", (256, 1536, 3072, 8)),
]


def sizes(text):
    return sorted(tuple(map(int, shape.split("x"))) for shape in text.split())


def shapes(flags):
    return run_json("shapes", *flags.split())


@pytest.mark.parametrize(("flags", "weights", "moe"), EXPECTED, ids=[row[0] for row in EXPECTED])
def test_known_model_has_its_known_shapes(flags, weights, moe):
    answer = shapes(f"--model {flags}")
    assert dense(answer) == sizes(weights)
    assert experts(answer) == ([moe] if moe else [])


def test_every_built_in_model_is_checked():
    names = {path.stem for path in (ROOT / "configs" / "models").iterdir()}
    assert names == {flags.split()[0] for flags, _, _ in EXPECTED}


@pytest.mark.parametrize(("tp", "card"), [(8, "NVIDIA_H200"), (16, "NVIDIA_H100_80GB_HBM3")])
def test_vllm_ships_a_file_for_each_shape_that_we_derive(tp, card):
    weights = dense(shapes(f"--model deepseek-v3 --tp {tp}"))
    folder = VLLM / "vllm" / DENSE_FOLDER
    assert [(folder / dense_name(n, k, card)).exists() for n, k in weights] == [True] * 8


def test_llama_4_has_a_shared_expert_and_may_interleave_dense_layers():
    text = built_in("mixtral-8x7b", model_type="llama4_text", intermediate_size=8192)
    text |= {"interleave_moe_layer_step": 2, "intermediate_size_mlp": 16384}
    answer = shapes_of({"architectures": ["Llama4ForConditionalGeneration"], "text_config": text})
    assert dense(answer) == sizes("6144x4096 4096x4096 32768x4096 4096x16384 16384x4096 4096x8192")
    assert [row["count"] for row in answer["layers"] if row["layer"] == "experts"] == [16]


def test_qwen_has_a_dense_mlp_only_in_the_layers_that_say_so():
    config = built_in("qwen3-30b-a3b", mlp_only_layers=[0, 1], decoder_sparse_step=2)
    answer = shapes_of(config | {"intermediate_size": 6144})
    counts = {row["layer"]: row["count"] for row in answer["layers"]}
    assert (counts["gate_up_proj"], counts["experts"]) == (25, 23)
    assert (12288, 2048) in dense(answer)


def test_null_is_absent_and_top_k_is_not_routing():
    config = built_in("mixtral-8x7b", head_dim=None, quantization_config=None, top_k=50)
    answer = shapes_of(config | {"text_config": None, "num_key_value_heads": None})
    assert dense(answer) == sizes("12288x4096 4096x4096")
    assert experts(answer) == [(8, 14336, 4096, 2)]


def test_models_and_splits_form_a_product_whose_shared_shapes_are_tuned_once():
    answer = shapes("--model llama-3.1-8b --model qwen3-8b --tp 1 --tp 2 --quant fp8-block")
    found = entries(answer, "vllm-fp8-gemm")
    assert len(answer["models"]) == 4
    assert len(found) == 12
    [qkv] = [entry for entry in found if entry["problem"]["N"] == 6144]
    assert [(use["model"], use["count"]) for use in qkv["uses"]] == [
        ("llama-3.1-8b", 32),
        ("qwen3-8b", 36),
    ]


def test_a_dense_fp8_model_gives_whole_problems_without_any_script():
    """A user of a dense FP8 model could not tell how to make the file that vLLM missed."""
    first = entries(shapes("--model qwen3-8b-fp8"), "vllm-fp8-gemm")[0]
    expected = {"N": 6144, "K": 4096, "block_n": 128, "block_k": 128, "dtype": "bfloat16"}
    assert (first["problem"], first["batches"]) == (expected, VLLM_BATCHES)


@pytest.mark.parametrize(
    ("flags", "batches"),
    [
        ("--batch-sizes 64,1,16,16", [1, 16, 64]),
        ("--max-num-batched-tokens 20000", [*VLLM_BATCHES, 8192, 16384, 20000]),
        ("--max-num-batched-tokens 2048", VLLM_BATCHES),
        ("--batch-sizes 1,100 --max-num-batched-tokens 512", [1, 100, 128, 256, 512]),
    ],
)
def test_batch_sizes(flags, batches):
    assert entries(shapes(f"--shape 512x512 {flags}"), "vllm-fp8-gemm")[0]["batches"] == batches


@pytest.mark.parametrize(
    ("stored", "flags", "dtype"),
    [
        ("float16", [], "float16"),
        ("float32", [], "bfloat16"),
        (None, ["--dtype=float16"], "float16"),
    ],
)
def test_dtype_is_the_flags_or_else_the_models(stored, flags, dtype):
    answer = shapes_of(built_in("qwen3-8b-fp8", dtype=None, torch_dtype=stored), *flags)
    assert {problem["dtype"] for problem in problems(answer, "vllm-fp8-gemm")} == {dtype}


def test_a_moe_shape_is_completed_and_records_its_routing():
    """Tuning under uniform routing, unlike real traffic, left no trace in the result."""
    answer = shapes("--moe-shape E=64,N=512,hidden=2048,top_k=6 --quant w4a16 --routing skewed")
    [problem] = problems(answer, "vllm-moe")
    expected = {"E": 64, "N": 512, "quant": "w4a16", "group_size": 128, "routing": "skewed"}
    assert problem.items() >= expected.items()


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("qwen3-30b-a3b-fp8 --tp 4", "add --ep, or use --tp 1, 2"),
        ("deepseek-v3 --tp 32", "use --tp 1, 2, 4, 8, 16"),
    ],
)
def test_a_split_that_vllm_refuses_is_listed_with_what_would_work(flags, advice):
    [warning] = shapes(f"--model {flags}")["warnings"]
    assert "vLLM would refuse this split" in warning
    assert advice in warning


def test_a_recent_vllm_serves_ragged_experts_in_finer_blocks():
    answer = run_json("shapes", "--model", "qwen3-30b-a3b-fp8", "--tp", 4, "--vllm", VLLM)
    [problem] = problems(answer, "vllm-moe")
    assert (problem["N"], problem["block_n"], problem["block_k"]) == (192, 64, 64)


def test_a_ragged_width_is_warned_of_and_never_padded():
    answer = shapes("--model deepseek-v2-lite --quant fp8-block")
    assert dense(answer) == sizes(V2_LITE)
    assert any(
        "10944" in warning and "padded to 11008" in warning for warning in answer["warnings"]
    )


def test_the_table_says_what_would_be_tuned():
    lines = run("shapes", "--model", "deepseek-v3", "--tp", 16).stdout.splitlines()
    assert " ".join(lines[1].split()) == (
        "deepseek-v3 16 fused_qkv_a_proj 61 N=2112 K=7168 fp8-block vllm-fp8-gemm "
        "--linear-backend triton"
    )
    assert lines[-2:] == ["vllm-fp8-gemm: 8 problems, 144 cells", "vllm-moe: 1 problem, 18 cells"]
