"""A model's LoRA layers, from its targets to the files that vLLM's own look-up reads."""

import pytest
from database.store import H100, cell, contents
from harness import VLLM, run, run_json
from models.vllm_loaders import Server

LORA = ["--lora-rank", 16, "--max-loras", 4, "--batch-sizes", 8]
KERNELS = ["--kernel", "vllm-lora-shrink", "--kernel", "vllm-lora-expand"]
WINNER = {"block_m": 16, "block_n": 32, "block_k": 64, "num_warps": 2, "num_stages": 1}


def release(store, *model):
    targets = run_json("shapes", *model, *LORA, *KERNELS)
    for job in targets["jobs"]:
        cells = [cell(each["problem"], 8, WINNER, each["uses"]) for each in job["problems"]]
        store.release(*cells, kernel=job["kernel"], device=H100, models=targets["models"])


def test_each_layer_of_a_rank_has_the_server_s_slices():
    answer = run_json("shapes", "--model", "qwen3-8b-fp8", "--tp", 2, *LORA, env={"PATH": ""})
    assert sorted((row["op"], row["hidden"], row["slices"]) for row in answer["lora"]) == [
        *[("expand", *sizes) for sizes in ((2048, 3), (4096, 1), (6144, 2))],
        *[("shrink", *sizes) for sizes in ((2048, 1), (4096, 2), (4096, 3), (6144, 1))],
    ]
    assert (
        "max-lora-rank" in run("shapes", "--model", "qwen3-8b", "--lora-rank", 7, status=2).stderr
    )


def test_a_server_finds_the_entries_through_its_variable(store, out):
    release(store, "--model", "qwen3-8b")
    printed = run("export", "--out", out).stdout
    assert f"VLLM_TUNED_CONFIG_FOLDER={out}" in printed and len(contents(out, "NVIDIA*")) == 2
    server = Server(out, H100, tuned_folder=out)
    assert WINNER.items() <= server.lora("shrink", 5, 8, 4096, 16, 3).items()
    assert WINNER.items() <= server.lora("expand", 5, 8, 12288, 16, 2, True).items()
    run("lint", out)


def test_a_report_s_server_has_the_adapters(store):
    release(store, "--model", "qwen3-8b")
    (model,) = run_json("report")["models"]
    assert model["serve_stock"] == "vllm serve MODEL --enable-lora --max-lora-rank 16 --max-loras 4"


@pytest.mark.parametrize("batch", [1, 40, 300, 4096])
def test_the_adapters_of_experts_keep_the_config_that_stock_gives_them(store, out, batch):
    release(store, "--model", "mixtral-8x7b", "--tp", 4)
    run("export", "--out", out, "--vllm", VLLM)
    run("export", "--out", out, "--vllm", VLLM)
    shipped = Server(VLLM / "vllm", H100).moe(8, 3584, None)
    base = shipped[min(shipped, key=lambda key: abs(key - batch))]
    server = Server(out, H100, tuned_folder=out)
    shrink = server.lora("fused_moe_lora_w13_shrink", 4, batch, 4096, 16, 2, None, 3584)
    expand = server.lora("fused_moe_lora_w2_expand", 4, batch, 4096, 16, 1, None, 3584)
    assert (shrink["block_m"], shrink["block_n"]) == (base["BLOCK_SIZE_M"], 16)
    assert (expand["block_n"], expand["num_warps"]) == (base["BLOCK_SIZE_N"], base["num_warps"])
    run("lint", out)
