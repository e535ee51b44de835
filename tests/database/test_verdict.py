"""What `export` and `report` advise, on releases whose times the tests choose."""

import pytest
from dashboard.server import serve
from database.store import H100, cell, dense, moe
from harness import run, run_json

SIZES = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096]
NAME = "qwen3-30b-a3b-fp8"
MODEL = ["--model", NAME, "--batch-sizes", ",".join(map(str, SIZES))]
DENSE = {"qkv_proj": dense(5120, 2048), "o_proj": dense(2048, 4096)}
EXPERTS = moe(quant="fp8-block", block_n=128, block_k=128)
FLAGS = ["--linear-backend", "triton", "--moe-backend", "triton"]


def release(store, dense_us, experts_us=100.0, dense_by_itself=lambda _: False, **model):
    """Stock takes 100 us a layer: DeepGEMM for dense ones, and the tuned kernel for experts."""

    def cells(layer, problem, served_us, **stock):
        uses = [{"model": NAME, "tp": 1, "layer": layer, "count": 48}]
        for batch in SIZES:
            served = served_us(batch)
            times = served and {"stock_us": 100.0, "served_us": served, "floor_us": 90.0, **stock}
            if times and layer in DENSE and dense_by_itself(batch):
                times["stock_runs_kernel"] = True
            yield cell(problem, batch, uses=uses, notes={"stock": "same"}, **(times or {}))

    triton = {"stock_class": "TritonExperts", "stock_runs_kernel": True}
    described = [*cells("experts", EXPERTS, lambda _: experts_us, **triton)]
    for layer, problem in DENSE.items():
        described += cells(layer, problem, dense_us, stock_class="DeepGemmFp8BlockScaledMMKernel")
    model = {"name": NAME, "argument": NAME, "tp": 1, "serve_flags": FLAGS, **model}
    store.release(*described, device=H100, models=[model])


def advice(out, *flags):
    (verdict,) = run_json("export", *flags, "--out", out)["verdict"]
    printed, page = run("export", *flags, "--out", out).stdout, run("report", *flags).stdout
    assert printed.startswith(verdict["text"]) and verdict["text"] in page.splitlines()[2]
    assert ("-backend" in printed) == ("-backend" in page) == bool(verdict["flags"])
    return verdict, printed


def test_a_flag_that_would_slow_the_server_is_never_advised(store, out):
    release(store, lambda _: 120.0)
    verdict, printed = advice(out, *MODEL)
    assert (verdict["advice"], verdict["flags"]) == ("keep stock", [])
    assert "Stock runs the dense layers with DeepGEMM" in printed and "little to gain" in printed
    assert verdict["decode"]["change_us"] == 0
    assert verdict["decode"]["tuned_us"] - verdict["decode"]["stock_us"] == 96 * 20
    assert run_json("export", *MODEL, "--out", out)["serve"][0]["command"].endswith(" ".join(FLAGS))


def test_only_the_flag_that_wins_is_advised(store, out):
    release(store, lambda _: 80.0)
    verdict, printed = advice(out, *MODEL)
    assert (verdict["advice"], verdict["flags"]) == ("serve", ["--linear-backend", "triton"])
    assert "vllm serve MODEL --linear-backend triton\n" in printed
    assert "-1.92 ms for decode and -1.92 ms for prefill" in printed


def test_the_dashboard_gives_the_verdict_that_export_gives(store, database, out):
    release(store, lambda _: 80.0)
    with serve("--db", database) as dashboard:
        (shown,) = dashboard.get("releases/1/verdicts")["items"]
        printed, _ = advice(out, *MODEL)
        for verdict in (shown, printed):
            verdict["parts"].sort(key=lambda part: part["kernel"])
        assert shown == printed
        assert dashboard.get("releases/1/verdicts", model="another")["total"] == 0


def test_files_that_stock_reads_by_itself_need_no_flag(store, out):
    release(store, lambda _: 120.0, experts_us=50.0)
    verdict, _ = advice(out, *MODEL)
    assert (verdict["advice"], verdict["flags"]) == ("serve", [])
    assert verdict["decode"]["change_us"] == 48 * -50


def test_sizes_that_stock_runs_by_itself_gain_although_the_flag_loses(store, out):
    release(
        store, lambda size: 50.0 if size < 64 else 130.0, dense_by_itself=lambda size: size < 64
    )
    verdict, _ = advice(out, *MODEL)
    assert (verdict["advice"], verdict["flags"]) == ("serve", [])
    assert verdict["decode"]["change_us"] < 0 == verdict["prefill"]["change_us"]


def test_without_stock_no_flag_is_advised(store, out):
    release(store, lambda _: None, experts_us=None)
    verdict, printed = advice(out, *MODEL)
    assert verdict["advice"] == "not measured" and "stock was not measured" in printed


@pytest.mark.parametrize(
    ("steps", "expected"),
    [(None, "keep stock"), ({1: 900, 8: 100}, "keep stock"), ({8: 900, 1: 9}, "serve")],
)
def test_a_loss_at_one_size_is_weighed_by_the_traffic(store, scratch, out, steps, expected):
    release(store, lambda batch: 115.0 if batch == 1 else 70.0)
    rows = (f"| {size} | {size} | 0 | FULL | {count} |\n" for size, count in (steps or {}).items())
    (scratch / "log").write_text("".join(rows))
    verdict, _ = advice(out, *MODEL, *(["--traffic", scratch / "log"] if steps else []))
    assert (verdict["advice"], verdict["weighted"]) == (expected, bool(steps))


@pytest.mark.parametrize(
    "model",
    [
        {"serve_flags": []},
        {"stock": [{"layer": "o_proj", "class": "MarlinFP8ScaledMMLinearKernel"}]},
    ],
    ids=["the flag could stop the server", "the model gets another kernel than was timed"],
)
def test_a_gain_that_may_not_be_real_brings_no_flag(store, out, model):
    release(store, lambda _: 50.0, **model)
    assert advice(out)[0]["flags"] == []


def test_each_cell_shows_its_distance_from_the_floor(store):
    store.release(cell(time_us=12.0, floor_us=10.0, stock_us=30.0, served_us=15.0))
    (entry,) = run_json("report")["files"][0]["entries"]
    assert (entry["over_floor"], entry["stock_speedup"]) == (1.2, 2)
    assert "| 2.00x | 1.20x |" in run("report").stdout


def test_a_shipped_entry_that_loses_to_the_default_is_named(store):
    store.release(cell(shipped_us=25.0), cell(batch=2, shipped_us=19.0))
    assert "In 1 cell the entry that vLLM ships is slower" in run("report").stdout


def test_an_entry_that_only_an_old_worker_checked_is_marked_until_it_is_checked_again(store, out):
    store.release(cell(checks=None))
    assert "only the checks of 0.1.0" in run("export", "--out", out).stdout
    assert store.release(cell()) == 2 and "0.1.0" not in run("export", "--out", out).stdout


def test_an_int8_race_does_not_speak_for_block_fp8_layers(store):
    times = {"stock_us": 100.0, "served_us": 50.0, "stock_runs_kernel": True}
    store.release(*(cell(batch=size, **times) for size in SIZES), device=H100)
    int8, choice = {"N": 256, "K": 256, "dtype": "bfloat16"}, {"implementation": "torch._int_mm"}
    notes = {"environment": {"torch": "2"}, "stock_kernel": "Cutlass"}
    raced = (cell(int8, size, choice, notes=notes, **times) for size in SIZES)
    store.release(*raced, kernel="vllm-int8-choice", device=H100)
    (verdict,) = run_json("report")["verdict"]
    assert {part["kernel"] for part in verdict["parts"]} == {"vllm-fp8-gemm", "vllm-int8-choice"}
