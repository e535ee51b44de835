"""Real compiles for an H100, and the stopwatches on the scripted card of named_target.py."""

import shutil
from pathlib import Path

import pytest
from harness import VLLM
from triton_runner import DENSE, MOE, SOFTMAX, cell, tiles

SMALL = {"N": 256, "K": 256}
EXPERTS = {"E": 128, "N": 768, "hidden": 2048, "top_k": 8}
FOUR_WARPS, EIGHT_WARPS = tiles(16, 32, 128, warps=4), tiles(16, 32, 128, warps=8)
XPU = {"backend": "xpu", "name": "Test Graphics", "uuid": "3d2c1b0a"}


def keys(runner, kernel, cells, config):
    plan = runner.plan(kernel, [{**where, "config": config} for where in cells])
    return [trial["binaries"] for trial in plan["trials"]]


def timed(runner, batch, configs, **settings):
    return runner.measure(DENSE, cell(DENSE, batch, **SMALL), configs, check=False, **settings)


def test_a_binary_serves_every_cell_of_its_specialisation(h100):
    sizes = [(16, 4096, 4096), (4096, 6144, 14336), (1, 4096, 4096), (24, 4096, 4096)]
    cells = [cell(DENSE, m, N=n, K=k) for m, n, k in [*sizes, (16, 4096, 512)]]
    found = keys(h100, DENSE, cells, FOUR_WARPS)
    assert [found.index(binaries) for binaries in found] == [0, 0, 2, 3, 4]
    classes = [plan["specialisation"] for plan in h100.survey(DENSE, cells)["plans"]]
    assert [classes.index(name) for name in classes] == [0, 0, 2, 3, 4]


def test_the_survey_gives_vllms_own_default_and_shipped_entry(h100):
    answer = h100.survey(DENSE, [cell(DENSE, 3, N=2112, K=7168), cell(DENSE, 3, **SMALL)])
    known, unknown = answer["plans"]
    assert known["default"] == unknown["default"] == tiles(64, 128, 128, 32, 4, 2)
    assert known["shipped"].keys() == known["default"].keys() and "shipped" not in unknown
    assert (answer["timing"], answer["simulated"]) == ("graph-replay", False)
    assert {"triton", "torch", "ptxas"} <= answer["toolchain"].keys()


def test_the_rules_of_the_cuda_int4_kernel_hold_only_where_vllm_runs_it(spare, edited_vllm):
    cells = [cell(MOE, m, **EXPERTS, quant="w4a16", group_size=128) for m in (96, 128)]

    def survey(vllm):
        spare.reopen(vllm=vllm)
        notes = [plan["notes"] for plan in spare.survey(MOE, cells)["plans"]]
        trials = [{**where, "config": tiles(128, 64, 128)} for where in cells]
        planned = spare.plan(MOE, trials)["trials"]
        return notes, [trial["status"] for trial in planned]

    older = edited_vllm(
        "model_executor/layers/fused_moe/experts/triton_moe.py",
        lambda text: text.replace("invoke_fused_moe_wna16_triton_kernel", "dispatch"),
    )
    (small, large), statuses = survey(older)
    assert "C++ int4 kernel" in small["caveat"] and "caveat" not in large
    assert statuses == ["unsupported", "ok"]
    (small, large), statuses = survey(VLLM)
    assert "caveat" not in small and statuses == ["ok", "ok"]
    assert large["entry_keys"] == {"SPLIT_K": 1} and "triton_version" in large["file_keys"]


def test_a_k_tile_that_vllm_clamps_needs_no_new_binary(h100):
    cells = [cell(MOE, 64, **EXPERTS, quant="fp8-block", block_n=128, block_k=128)]
    assert keys(h100, MOE, cells, tiles(16, 64, 256)) == keys(h100, MOE, cells, tiles(16, 64, 128))


@pytest.mark.parametrize(
    ("kernel", "problem", "config", "count"),
    [
        (DENSE, SMALL, FOUR_WARPS, 1),
        (MOE, EXPERTS | {"quant": "fp8-block", "block_n": 128, "block_k": 128}, FOUR_WARPS, 2),
        (MOE, EXPERTS | {"quant": "w4a16", "group_size": 32}, tiles(16, 32, 32), 2),
        (SOFTMAX, {}, {"BLOCK": 256, "num_warps": 4}, 1),
    ],
    ids=["dense", "fp8 moe", "int4 moe", "example"],
)
def test_the_pool_makes_machine_code_without_torch(h100, kernel, problem, config, count):
    (candidate,) = h100.candidates(kernel, cell(kernel, 16, **problem), [config])
    codes = {(folder / "kernel.cubin").read_bytes() for folder in candidate["binaries"].values()}
    assert [code[:4] for code in codes] == [b"\x7fELF"] * count
    assert "libtorch" not in Path(f"/proc/{h100.pool[0].pid}/maps").read_text()


def test_a_config_that_cannot_compile_fails_alone(h100):
    where = cell(DENSE, 16, **SMALL)
    configs = [tiles(24, 32, 128), {**FOUR_WARPS, "grf_mode": "256"}]
    plan = h100.plan(DENSE, [{**where, "config": config} for config in configs])
    (built,) = h100.compile(DENSE, plan["recipes"]).values()
    assert built["status"] == "compile_error" and "power of 2" in built["message"]
    assert "grf_mode" in plan["trials"][1]["message"]


def test_a_config_that_cannot_launch_fails_alone(h100):
    greedy, modest = timed(h100, 16, [tiles(16, 256, 128, stages=9), FOUR_WARPS])
    assert greedy["status"] == "out_of_resources" and "shared memory" in greedy["message"]
    assert (modest["status"], modest["registers"], modest["spill_bytes"]) == ("ok", 64, 12)


def test_samples_find_the_weights_outside_the_cache_and_hide_the_host(h100):
    for batch in (16, 32):  # the second cell is made after the first one's eager launches
        four, eight = timed(
            h100, batch, [FOUR_WARPS, EIGHT_WARPS], final=True, samples=3, eager=True
        )
        assert (four["samples_us"], eight["samples_us"]) == ([20] * 3, [40] * 3)
        assert (min(four["eager_us"]), min(eight["eager_us"])) == (30, 40)


def test_a_loser_gets_one_sample_and_rivals_take_turns(h100):
    found = timed(h100, 16, [FOUR_WARPS, EIGHT_WARPS, FOUR_WARPS], samples=3, cutoff_us=25)
    assert [len(answer["samples_us"]) for answer in found] == [3, 1, 3]
    assert h100.card.running == [0, 1, 2, 0, 2, 0, 2]


def test_a_damaged_binary_is_reported_and_loads_once_rebuilt(h100):
    where = cell(DENSE, 1, **SMALL)
    candidates = h100.candidates(DENSE, where, [FOUR_WARPS], check=False)
    (folder,) = candidates[0]["binaries"].values()
    (folder / "kernel.cubin").write_bytes(b"\x7fELF")
    assert h100.send(DENSE, where, candidates)["candidates"][0]["corrupt"]
    shutil.rmtree(folder)
    assert timed(h100, 1, [FOUR_WARPS])[0]["samples_us"] == [20]


def test_a_vendor_library_that_refuses_capture_is_timed_by_events(h100, edited_kernel):
    vendor = """
    def vendor(self):
        from __main__ import card

        def compute():
            if card.capturing is not None:
                raise RuntimeError("could not execute a primitive")
            card.occupy(7)
            return self.logits

        return compute

    def reference("""
    kernel = edited_kernel("\n    def reference(", vendor)
    (answer,) = h100.measure(kernel, cell(kernel, 4, width=64), [None], check=False, samples=2)
    assert answer["samples_us"] == [7, 7]


def test_another_card_than_the_one_asked_for_is_refused(spare):
    assert "but torch opened 0a1b-2c3d" in spare.reopen(uuid="GPU-ffff")["message"]


def test_xpu_falls_back_to_events_and_knows_a_lost_device(spare, edited_kernel):
    """Its graphs are tried on a counting kernel, which this card does not execute."""
    assert spare.reopen(**XPU) == {"status": "ok"}
    assert spare.survey(DENSE, [])["space"] == {"grf_mode": ["default", "small", "large"]}
    without_modes = edited_kernel(kernel=DENSE, backends={})
    survey = spare.survey(without_modes, [cell(DENSE, 16, **SMALL)])
    assert (survey["timing"], survey["device_name"]) == ("queued-events", "Test Graphics [0x1234]")
    assert survey["toolchain"]["level_zero"] == "1.2.3"
    own, vendor = timed(spare, 16, [FOUR_WARPS, None], samples=2)
    assert own["samples_us"] == [20, 20] and "vllm-xpu-kernels" in vendor["message"]

    where = cell(DENSE, 16, **SMALL)
    candidates = spare.candidates(DENSE, where, [FOUR_WARPS, tiles(16, 32, 128, warps=2)])
    answer = spare.send(DENSE, where, candidates)
    assert (answer["status"], answer["fatal"], spare.card.running[-1]) == ("device_lost", True, 1)
