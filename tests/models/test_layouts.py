"""Mamba's and LoRA's files, as vLLM's own look-ups read them."""

import itertools
import json
import subprocess

import pytest
from harness import BUILD
from models.vllm_loaders import Server

CARD = "NVIDIA A100-SXM4-80GB"
BATCHES = [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024]
# (inputs, widest output, slices) of Qwen3-8B, and of Llama-3.1-8B on two cards, Qwen3-0.6B and
# Qwen3.5's linear attention.
TUNED_LAYERS = [(4096, 4096, 3), (4096, 4096, 1), (4096, 12288, 2), (12288, 4096, 1)]
OTHER_LAYERS = [(4096, 2048, 3), (2048, 4096, 1), (4096, 7168, 2), (7168, 4096, 1)]
OTHER_LAYERS += [(1024, 2048, 3), (1024, 3072, 2), (2048, 4096, 4), (4097, 4095, 1)]


def render(layout, folder, entries, queries):
    request = {"layout": layout, "device": CARD, "folder": str(folder)}
    request |= {"entries": entries, "queries": queries}
    return json.loads(
        subprocess.check_output([BUILD / "render_file"], input=json.dumps(request), text=True)
    )


def test_layers_with_any_number_of_heads_share_a_mamba_file(tmp_path):
    def layer(heads):
        return {"headdim": 64, "dstate": 128, "cache_dtype": "bfloat16", "heads": heads}

    cells = [(64, 1), (64, 8), (16, 1), (16, 4)]
    entries = [
        (layer(heads), batch, {"BLOCK_SIZE_M": 4 << i, "num_warps": 2})
        for i, (heads, batch) in enumerate(cells)
    ]
    asked = list(itertools.product([8, 16, 64], [1, 2, 4, 5, 36, 100]))
    ours = render("vllm-mamba", tmp_path, entries, [(layer(h), batch) for h, batch in asked])
    server = Server(tmp_path, CARD, tuned_folder=tmp_path)
    theirs = {(h, batch): server.mamba(64, 128, batch, h, "bfloat16", False) for h, batch in asked}
    assert [(config["BLOCK_SIZE_M"], config["num_warps"]) for config in ours] == [*theirs.values()]
    assert (theirs[64, 1], theirs[16, 1], theirs[16, 4]) == ((4, 2), (16, 2), (4, 2))


def ask(server, op, problem, batch):
    dense = "step" not in problem
    config = server.lora(
        op,
        problem["max_loras"] + dense,
        batch,
        problem["hidden"],
        problem["rank"],
        problem["slices"],
        bool(problem["add_inputs"]) if "add_inputs" in problem else None,
        problem.get("intermediate"),
    )
    return {key: value for key, value in config.items() if value is not None}


@pytest.mark.parametrize(
    "op, layout, marks",
    [
        ("shrink", "vllm-lora-shrink", {}),
        ("expand", "vllm-lora-expand", {"add_inputs": 1}),
        ("expand", "vllm-lora-expand", {"add_inputs": 0}),
        ("fused_moe_lora_w13_shrink", "vllm-lora-moe", {"step": "w13_shrink", "intermediate": 768}),
        ("fused_moe_lora_w2_expand", "vllm-lora-moe", {"step": "w2_expand", "intermediate": 768}),
    ],
)
def test_a_lora_file_changes_only_the_layers_that_were_timed(op, layout, marks, tmp_path):
    def problem(layer, rank=16, max_loras=4):
        hidden = layer[0] if op.endswith("shrink") else layer[1]
        return {"hidden": hidden, "slices": layer[2], "rank": rank, "max_loras": max_loras, **marks}

    # Each entry is known by its K tile and stages. The last layer has wide gaps.
    timed = {json.dumps(problem(layer)): BATCHES for layer in TUNED_LAYERS}
    timed[json.dumps(problem((5120, 5120, 1)))] = [8, 500]
    entries = [
        (json.loads(shape), batch, {"block_m": 1 << i, "block_n": 1 << j // 4, "num_stages": j % 4})
        for i, (shape, batches) in enumerate(timed.items())
        for j, batch in enumerate(batches)
    ]
    configs = {(json.dumps(shape), batch): config for shape, batch, config in entries}
    sizes = [*BATCHES, 3, 17, 20, 21, 112, 127, 249, 250, 1000, 1001, 2048, 2049, 16384]
    layers = [*TUNED_LAYERS, *OTHER_LAYERS, (5120, 5120, 1)]
    settings = [(16, 4), (8, 4), (17, 4), (64, 4), (16, 1), (16, 5)]
    queries = [(problem(a, *b), batch) for a in layers for b in settings for batch in sizes]
    ours = render(layout, tmp_path, entries, queries[::29])

    server, stock = Server(tmp_path, CARD, tuned_folder=tmp_path), Server(tmp_path, CARD)
    assert ours == [ask(server, op, *query) for query in queries[::29]]
    assert "Using tuned LoRA kernel configs" in server.log
    for shape, batch in queries:
        key = json.dumps(shape)
        near = [own for own in timed.get(key, []) if own <= 2 * batch and batch <= 2 * own]
        default = ask(stock, op, shape, batch)
        choices = [batch] if batch in near else near
        allowed = [default | configs[key, own] for own in choices] or [default]
        assert ask(server, op, shape, batch) in allowed, (shape, batch)
