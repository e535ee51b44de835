"""The XMX path of the three kernels, on a CPU through the emulated built-ins."""

import json

import pytest
from cards.fake_cards import pocl_environment
from harness import run_json
from native.protocol import Host, built_in, copy_kernel, default_config, passes

GEMM, WNA16, MOE = (built_in(f"native-{name}") for name in ("fp8-gemm", "wna16-gemm", "fp8-moe"))
EXPERTS = {"E": 4, "N": 80, "hidden": 144, "top_k": 2}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("xmx")
    with Host(folder, env=pocl_environment(folder)) as shared:
        yield shared


def xmx(kernel, tile, work, split=1):
    sizes = zip(("TILE_M", "TILE_N", "TILE_K", "WORK_M", "WORK_N"), (*tile, *work), strict=True)
    return default_config(kernel, XMX=1, SPLIT_K=split, PREFETCH=2, **dict(sizes))


def test_the_assumptions_hold_of_the_emulation_with_all_256_codes(host):
    verdicts = host.measurer.ok("assumptions")["assumptions"]
    assert [(one["held"], one.get("message")) for one in verdicts] == [(True, None)] * 4


def test_fp8_gemm_at_its_edges(host):
    config = xmx(GEMM, (16, 32, 32), (8, 1))
    for problem, batch in (
        ({"N": 1, "K": 64}, 1),
        ({"N": 200, "K": 272}, 33),
        ({"N": 70, "K": 80, "block_n": 24, "block_k": 32}, 20),
    ):
        assert passes(host.measure(GEMM, problem, batch, [config])[0]), problem


def test_small_batches_split_k_unevenly(host):
    config = xmx(GEMM, (2, 32, 32), (2, 1), split=4)
    assert passes(host.measure(GEMM, {"N": 40, "K": 304, "dtype": "float16"}, 3, [config])[0])


@pytest.mark.parametrize(
    "fields", [{"zero_points": 1}, {"bits": 8, "group_size": 0, "dtype": "float16"}], ids=str
)
def test_wna16_gemm(host, fields):
    problem = {"N": 40, "K": 160, "group_size": 32, **fields}
    assert passes(host.measure(WNA16, problem, 5, [xmx(WNA16, (4, 16, 32), (4, 1))])[0])


def test_moe_with_idle_experts_and_other_ranks(host):
    config = xmx(MOE, (4, 16, 32), (4, 1))
    assert passes(host.measure(MOE, EXPERTS | {"ep": 2, "routing": "skewed"}, 9, [config])[0])


def test_a_row_that_block_loads_cannot_read_takes_the_portable_path(host, scratch):
    problem, config = {"N": 20, "K": 72}, xmx(GEMM, (8, 32, 32), (8, 2))
    assert passes(host.measure(GEMM, problem, 3, [config])[0])
    forced = copy_kernel(GEMM, scratch / "forced", defines={"XMX_FITS": 1})
    (result,) = host.measure(forced, problem, 3, [config])
    assert result["check"]["non_finite"] > 0


@pytest.mark.full
@pytest.mark.parametrize(
    ("kernel", "problem"),
    [
        (GEMM, {"N": 200, "K": 400}),
        (WNA16, {"N": 72, "K": 384, "zero_points": 1, "dtype": "float16"}),
        (WNA16, {"N": 72, "K": 384, "bits": 8, "zero_points": 1}),
        (MOE, EXPERTS),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_the_default_and_other_tiles(host, kernel, problem):
    configs = [
        xmx(kernel, (32, 64, 128), (32, 2)),
        xmx(kernel, (32, 64, 64), (16, 4)),
        xmx(kernel, (1, 32, 128), (1, 2), split=8),
    ]
    for config, result in zip(configs, host.measure(kernel, problem, 37, configs), strict=True):
        assert passes(result), config


@pytest.mark.full
def test_a_mistake_about_the_hardware_costs_trials_and_not_the_result(scratch, database, sql):
    intel = json.loads((GEMM / "kernel.json").read_text())["backends"]["xpu"]
    intel["default"] |= {"TILE_M": 8, "TILE_K": 32, "WORK_M": 8}
    swapped = {"fp8_gemm.cl": ("k + 32 * step, first.x,", "k + 32 * step, first.x + 1,")}
    kernel = copy_kernel(GEMM, scratch / "k", swapped, name="mistaken", backends={"cpu": intel})
    flags = ("--shape=64x128", "--batch-sizes=8", "--budget=8", "--devices=cpu", "--db", database)
    narrow = ("--space=TILE_K=32", "--space=TILE_M=8,16")
    run_json("tune", "--kernel", kernel, *flags, *narrow, env=pocl_environment(scratch))
    chosen = "SELECT config->'XMX' FROM decisions JOIN configs ON configs.id = config_id"
    assert sql(chosen) == [(0,)]
    assert sql("SELECT 1 FROM trials WHERE status = 'wrong'")
