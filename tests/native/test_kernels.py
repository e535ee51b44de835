"""The shipped kernels give right results, whatever the config and however ragged the problem."""

import json
import random
import subprocess

import pytest
from cards.fake_cards import run_program
from harness import DEPS
from native.protocol import RMSNORM, built_in, copy_kernel, default_config, passes

GEMM, WNA16, MOE = (built_in(f"native-{name}") for name in ("fp8-gemm", "wna16-gemm", "fp8-moe"))
SMALL_MOE = {"E": 4, "N": 72, "hidden": 136, "top_k": 2}


def test_fp8_gemm_at_its_edges(host):
    config = default_config(GEMM, BAND=8)
    for problem, batch in (
        ({"N": 1, "K": 8}, 1),
        ({"N": 576, "K": 264}, 33),
        ({"N": 130, "K": 128, "block_n": 16, "block_k": 32}, 300),
        ({"N": 65, "K": 131, "dtype": "float16"}, 7),
    ):
        assert passes(host.measure(GEMM, problem, batch, [config])[0]), problem


def test_moe_with_any_routing(host):
    for changes, batch in (
        ({}, 1),
        ({"E": 1, "top_k": 1}, 70),
        ({"E": 64, "routing": "skewed"}, 50),
        ({"ep": 4, "top_k": 8, "N": 200}, 19),
    ):
        (result,) = host.measure(MOE, SMALL_MOE | changes, batch, [default_config(MOE)])
        assert passes(result) and result["check"]["layer_l2"] > 0, changes


def test_one_wrong_activation_among_many_tokens_fails_the_layer(host, scratch):
    flaw = ("scales[get_group_id(0)] = scale", "scales[get_group_id(0)] = slot ? scale : 0.0f")
    flawed = copy_kernel(MOE, scratch / "flawed", replace={"activate.cl": flaw})
    (result,) = host.measure(flawed, SMALL_MOE, 4000, [default_config(MOE)])
    assert not passes(result) and result["check"]["layer_l2"] < 5e-2


@pytest.mark.full
@pytest.mark.parametrize(
    ("kernel", "problem"),
    [
        (GEMM, {"N": 200, "K": 328}),
        (WNA16, {"N": 200, "K": 320, "group_size": 32, "zero_points": 1}),
        (MOE, SMALL_MOE),
        (RMSNORM, {"hidden": 1000}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_every_value_of_the_gpu_space(host, kernel, problem):
    """Six configs that between them hold each value of each parameter."""
    space = json.loads((kernel / "kernel.json").read_text())["parameters"]
    rng, configs = random.Random(1), []
    while not configs or any(c.get("TILE_M", 8) < c.get("WORK_M", 1) for c in configs):
        columns = [rng.sample((values * 6)[:6], 6) for values in space.values()]
        configs = [dict(zip(space, row, strict=True)) for row in zip(*columns, strict=True)]
    for config, result in zip(configs, host.measure(kernel, problem, 150, configs), strict=True):
        assert passes(result), config


@pytest.mark.parametrize("kernel", [GEMM, WNA16, MOE, RMSNORM], ids=lambda path: path.name)
def test_sources_need_no_extension(scratch, kernel):
    """NVIDIA's OpenCL has neither half arithmetic nor sub-groups."""
    run_program("tunefleet-native", "sources", kernel, "cuda", scratch / "sources", env={})
    sources = list((scratch / "sources").glob("*.cl"))
    assert sources
    clang = DEPS / "clang-tools" / "bin" / "clang"
    compiler = [clang, "-target", "nvptx64-nvidia-nvcl", "-cl-std=CL1.2", "-fsyntax-only"]
    strict = ["-Xclang", "-cl-ext=-all", "-pedantic", "-Werror", "-nocudalib"]
    # Unlike its header, clang 14's table of built-ins takes vload_half for half arithmetic.
    strict += ["-cl-no-stdinc", "-Xclang", "-finclude-default-header"]
    for dtype in ("-UTF_FLOAT16", "-DTF_FLOAT16"):
        subprocess.run([*compiler, *strict, dtype, *sources], check=True)
