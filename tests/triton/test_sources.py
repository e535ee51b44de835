"""Reading vLLM's source in its several forms, and users' adapters with their usual mistakes."""

import pytest
from harness import VLLM
from triton_runner import DENSE, MOE, cell, passes, tiles

FP8_UTILS = "model_executor/layers/quantization/utils/fp8_utils.py"
FUSED_MOE = "model_executor/layers/fused_moe/fused_moe.py"
SHIPPED = (
    "model_executor/layers/quantization/utils/configs/"
    "N=64,K=128,device_name=Test_CPU,dtype=fp8_w8a8,block_shape=[128,128].json"
)
GEMM = cell(DENSE, 3, N=64, K=128)
LAYER = cell(MOE, 3, E=4, N=64, hidden=64, top_k=2)


def test_the_dense_kernel_is_found_under_its_older_name(interpreter, with_vllm, edited_vllm):
    newer = interpreter.survey(DENSE, [GEMM])["source_hash"]
    names = ("w8a8_triton_block_scaled_mm", "w8a8_block_fp8_matmul")
    with_vllm(edited_vllm(FP8_UTILS, lambda text: text.replace(*names)))
    assert interpreter.survey(DENSE, [GEMM])["source_hash"] != newer
    assert passes(interpreter.measure(DENSE, GEMM, [tiles(16, 64, 128)])[0]["check"])


def test_edits_around_the_kernel_keep_its_source_hash(interpreter, with_vllm, edited_vllm):
    before = interpreter.survey(DENSE, [GEMM])["source_hash"]
    with_vllm(edited_vllm(FP8_UTILS, lambda text: "import a_missing_extension\n" + text) / "vllm")
    assert interpreter.survey(DENSE, [GEMM])["source_hash"] == before


@pytest.mark.parametrize("function", ["invoke_fused_moe_triton_kernel", "fused_moe_kernel"])
def test_an_unknown_argument_names_the_vllm_version(interpreter, with_vllm, edited_vllm, function):
    start = f"def {function}(\n"
    with_vllm(edited_vllm(FUSED_MOE, lambda text: text.replace(start, f"{start}    novelty,\n")))
    answer = interpreter.survey(MOE, [LAYER])
    assert answer["status"] == "unsupported"
    assert "vLLM 0.35.0" in answer["message"] and "argument" in answer["message"]


@pytest.mark.parametrize(
    ("text", "shipped"),
    [('{"1": {"BLOCK_SIZE_M": 16}, "4": {"BLOCK_SIZE_M": 32}}', {"BLOCK_SIZE_M": 32}), ("{", None)],
)
def test_a_bad_shipped_file_stops_nothing(interpreter, with_vllm, edited_vllm, text, shipped):
    with_vllm(edited_vllm(SHIPPED, lambda _: text))
    assert interpreter.survey(DENSE, [GEMM])["plans"][0].get("shipped") == shipped
    configs = [{"BLOCK_SIZE_M": 32}, tiles(16, 64, 128)]
    plan = interpreter.plan(DENSE, [{**GEMM, "config": config} for config in configs])
    assert [trial["status"] for trial in plan["trials"]] == ["unsupported", "ok"]


@pytest.mark.parametrize(
    ("path", "advice"),
    [(None, "has none installed"), (VLLM.parent, "no vLLM found in"), ("v.whl", "unzipped first")],
)
def test_a_missing_vllm_says_what_to_do(interpreter, with_vllm, path, advice):
    with_vllm(path)
    answer = interpreter.survey(DENSE, [GEMM])
    assert answer["status"] == "unsupported"
    assert advice in answer["message"] and "--vllm" in answer["message"]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("class Adapter", "class Softmax", "must define Adapter"),
        ("import torch\n", "import torch(\n", "SyntaxError"),
        ('["width"]', '["columns"]', "adapter.py:"),
        ("        return out\n", "", "must return the output tensors"),
        ("softmax[(rows,)](", "dict.fromkeys([]) and print(", "launches no Triton kernel"),
    ],
)
def test_an_adapters_mistake_is_named(interpreter, edited_kernel, old, new, reason):
    folder = edited_kernel(old, new)
    answer = interpreter.survey(folder, [cell(folder, 1)])
    assert answer["status"] == "unsupported" and reason in answer["message"]


def test_a_reference_of_zeros_proves_nothing(interpreter, edited_kernel):
    folder = edited_kernel("return torch.softmax(", "return 0 * torch.softmax(")
    where = cell(folder, 1, width=64)
    candidates = interpreter.candidates(folder, where, [{"BLOCK": 256, "num_warps": 4}])
    assert "proves nothing" in interpreter.send(folder, where, candidates)["message"]


def test_problems_that_do_not_fit_together_are_loaded_in_turn(interpreter, edited_kernel):
    start = "        super().__init__(cell)\n"
    room_for_one = (
        "        import weakref\n"
        "        if not cell.planning:\n"
        "            if getattr(Adapter, 'resident', lambda: None)():\n"
        "                raise torch.OutOfMemoryError('out of memory')\n"
        "            Adapter.resident = weakref.ref(self)\n"
    )
    folder = edited_kernel(start, start + room_for_one)
    for width in (64, 128, 64):
        where = cell(folder, 1, width=width)
        (found,) = interpreter.measure(folder, where, [{"BLOCK": 256, "num_warps": 4}])
        assert passes(found["check"])


def test_a_bad_request_leaves_the_process_usable(interpreter):
    assert "no operation 'compile'" in interpreter.card.ask("compile")["message"]
    assert interpreter.card.ask("survey")["status"] == "crash"
    assert interpreter.card.ask("selftest") == {"status": "ok"}
