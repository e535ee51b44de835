import pytest
from database.store import DEFAULT, cell, config, dense, moe
from harness import run, run_json

QWEN = ("--model", "qwen3-30b-a3b-fp8", "--batch-sizes", "1,16")
LAYERS = {
    "qkv_proj": (dense(5120, 2048), 10.0),
    "o_proj": (dense(2048, 4096), 5.0),
    "experts": (moe(quant="fp8-block", block_n=128, block_k=128), 20.0),
}
FLAGS = ["--linear-backend", "triton", "--moe-backend", "triton"]


def release_model(store, name="qwen3-30b-a3b-fp8", **more):
    cells = [
        cell(
            problem,
            batch,
            uses=[{"model": name, "tp": 1, "layer": layer, "count": 48}],
            time_us=time,
            eager_us=25.0,
            default_eager_us=30.0,
        )
        for layer, (problem, time) in LAYERS.items()
        for batch in (1, 16)
    ]
    model = {"name": name, "argument": "Qwen/My Model", "tp": 1, "ep": False, "serve_flags": FLAGS}
    return store.release(*cells, models=[model], **more)


def test_each_shape_has_its_times_rates_and_noise(store):
    """Gains of 2% were reported without their noise, and did not hold."""
    store.release(
        cell(batch=1, winner=DEFAULT, origin="default", time_us=20.0, vendor_us=5.0, error=2e-3),
        cell(batch=1024, time_us=50.0, default_us=200.0, shipped_us=55.0, vendor_us=100.0),
        cell(batch=2048, time_us=100.0, default_us=200.0, vendor_note="out of memory"),
    )
    page = run("report").stdout
    tflops = 2 * 1024 * 576 * 2048 / 50e-6 / 1e12
    gigabytes = (1024 * 2048 + 576 * 2048 + 2 * 1024 * 576) / 50e-6 / 1e9
    rates = f"{tflops:.1f} | {gigabytes:.1f}"
    assert f"| 1024 | 200.0 | 50.0 | 100.0 | 4.00x | - | 1.10x | ±1.0% | {rates} |" in page
    assert "the default; vendor wins |" in page
    assert "**2.00x** (geometric mean; from 1.00x to 4.00x)" in page
    assert "validated 3/3; the largest relative L2 error is 2.0e-03" in page
    assert "vLLM ships: 1.10x on 1 cell" in page and "1 cell: out of memory" in page
    assert "| driver | 26.18 |" in page and "| triton | 3.6 |" in page


def test_an_moe_layer_s_traffic_counts_only_the_experts_that_tokens_choose(store):
    store.release(*(cell(moe(), batch, time_us=1000.0) for batch in (1, 16, 64)))
    for row in run_json("report")["files"][0]["entries"]:
        chosen = 128 * (1 - (1 - 8 / 128) ** row["batch"])
        assert row["gb_per_s"] == pytest.approx(chosen * 3 * 768 * 2048 * 2 / 1e6, rel=0.04)


def test_binaries_are_counted_once_for_each_config_and_specialisation(store):
    store.release(
        cell(batch=16),
        cell(dense(64, 128), 16),
        cell(batch=1, specialisation="1"),
        cell(batch=32, winner=config(32)),
        cell(moe(), binaries=2),
    )
    report = run_json("report")
    assert (report["binaries"], report["default_binaries"]) == (5, 4)


@pytest.mark.parametrize("flags", [(), QWEN])
def test_a_forward_pass_counts_each_layer(store, flags):
    release_model(store)
    (model,) = run_json("report", *flags)["models"]
    assert [row["batch"] for row in model["forward_pass"]] == [1, 16]
    assert "| 16 | 2880.0 | 1680.0 | - | 1.71x | 1.20x |" in run("report", *flags).stdout


def test_a_model_that_reused_another_s_shapes_has_its_total(store):
    release_model(store)
    assert release_model(store, "twin") == 1
    totals = {
        row["name"]: row["forward_pass"][0]["time_us"] for row in run_json("report")["models"]
    }
    assert totals == {"qwen3-30b-a3b-fp8": 1680, "twin": 1680}


def test_a_missing_layer_gives_no_total(store):
    store.release(cell(dense(5120, 2048)))
    page = run("report", *QWEN).stdout
    assert "no total for a forward pass" in page and page.count("**Missing:**") == 3
    assert "tunefleet tune --shape 1x128" in run("report", "--shape", "1x128", status=1).stderr


def test_the_json_has_the_commands_that_reach_triton(store):
    release_model(store)
    (model,) = run_json("report")["models"]
    assert model["serve_stock"] == "vllm serve 'Qwen/My Model'"
    assert model["serve_tuned"] == f"vllm serve 'Qwen/My Model' {' '.join(FLAGS)}"
    assert model["benchmark"].startswith("vllm bench serve --model 'Qwen/My Model' ")


def test_a_simulation_says_so_and_names_stay_text(store):
    release_model(store, "a|<b>\n# [c](d)", simulated=True)
    page = run("report").stdout
    assert "**Simulated.**" in page and "vllm serve" not in page
    assert r"## a\|\<b\> \# \[c\](d) at tp 1" in page
