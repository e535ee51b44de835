"""The Triton runner's compile path on Intel's real backend and ocloc."""

import json
from pathlib import Path

import pytest
from harness import ROOT, TORCH_PYTHON, VLLM
from intel.stack import B70, TRITON_XPU
from triton_runner import DENSE, MOE, Runner, cell, tiles

pytestmark = pytest.mark.full
pytest_plugins = ["mock.fixtures"]

MAIN = Path(__file__).with_name("named_b70.py")
CARD = {"backend": "xpu", "uuid": "", "name": "Arc Pro B70", "pci_id": B70, "simulated": False}
# 3.3 cannot lower the tensor descriptors that vLLM prefers for some experts.
VARIABLES = {"PYTHONPATH": str(TRITON_XPU), "VLLM_TRITON_USE_TD": "0"}
EXPERTS = {"E": 8, "N": 256, "hidden": 512, "top_k": 2}
CELLS = [
    ("vllm-fp8-gemm", {"N": 576, "K": 1024}),
    ("triton-fp8-gemm", {"N": 576, "K": 1024}),
    ("vllm-int8-gemm", {"N": 576, "K": 1024}),
    ("vllm-moe", EXPERTS | {"quant": "none"}),
    ("vllm-moe", EXPERTS | {"quant": "fp8-block", "block_n": 128, "block_k": 128}),
    ("vllm-moe", EXPERTS | {"quant": "w4a16", "group_size": 128}),
    ("vllm-lora-shrink", {"hidden": 1024}),
    ("vllm-lora-expand", {"hidden": 1024}),
    ("vllm-mamba-decode", {"heads": 8}),
]
# vLLM's default, twelve random tiles and a corner: M, N, K, GROUP_SIZE_M, warps.
RECORDED_TILES = [
    *((64, 128, 128, 32, 4), (16, 256, 64, 32, 32), (128, 256, 64, 32, 16), (16, 64, 32, 16, 8)),
    *((32, 128, 128, 1, 16), (16, 256, 32, 1, 8), (128, 32, 128, 32, 16), (128, 16, 64, 1, 4)),
    *((128, 32, 32, 8, 32), (256, 64, 64, 16, 8), (64, 64, 128, 64, 8), (32, 64, 32, 16, 8)),
    *((16, 128, 32, 32, 4), (128, 128, 128, 32, 4)),
]
VARIANTS = [(2, "large"), (1, "large"), (4, "large"), (2, "small"), (2, "default")]


def open_runner(stack, folder, **more):
    env = VARIABLES | {"PATH": stack.path} | more
    return Runner(TORCH_PYTHON, folder, VLLM, CARD, main=MAIN, env=env)


@pytest.fixture(scope="module")
def b70(stack, tmp_path_factory):
    with open_runner(stack, tmp_path_factory.mktemp("b70")) as runner:
        assert runner.opened == {"status": "ok"}
        yield runner


def test_every_triton_kernel_is_covered():
    manifests = [json.loads(path.read_text()) for path in ROOT.glob("kernels/*/kernel.json")]
    compiled = {one["name"] for one in manifests if one["runner"] == "triton"}
    assert {name for name in compiled if "choice" not in name} == {name for name, _ in CELLS}


@pytest.mark.parametrize(("name", "problem"), CELLS, ids=str)
def test_a_kernel_compiles_to_b70_machine_code_and_as_a_server_builds_it(b70, name, problem):
    kernel = ROOT / "kernels" / name
    where = cell(kernel, 16, **problem)
    (plan,) = b70.card.expect("survey", kernel=kernel, cells=[where])["plans"]
    config = plan.get("default") or json.loads((kernel / "kernel.json").read_text())["default"]
    if kernel == DENSE:
        config = tiles(16, 64, 128)
    for final, magic in ((False, b"\x7fELF"), (True, b"\x03\x02\x23\x07")):
        (candidate,) = b70.candidates(kernel, where, [config], final)
        for folder in candidate["binaries"].values():
            assert (folder / "kernel.spv").read_bytes().startswith(magic)


def test_default_registers_are_counted_and_the_load_has_its_own_deadline(b70):
    config = tiles(16, 64, 32, warps=8) | {"grf_mode": "default"}
    (result,) = b70.measure(DENSE, cell(DENSE, 16, N=256, K=256), [config], check=False)
    assert result["registers"] == 128 and b70.card.building == [0]


def test_missing_sycl_headers_are_not_blamed_on_vllm(stack, scratch):
    with open_runner(stack, scratch, WITHOUT_SYCL="1") as runner:
        message = runner.opened["message"]
    assert "sycl headers not found" in message and "setvars.sh" in message
    assert "--vllm" not in message


@pytest.mark.parametrize("kernel", [DENSE, MOE, ROOT / "kernels" / "vllm-int8-gemm"])
def test_the_search_leaves_out_tiles_that_always_spill(kernel):
    (limit,) = json.loads((kernel / "kernel.json").read_text())["backends"]["xpu"]["search_limits"]
    spilling = [tile for tile in RECORDED_TILES if tile[0] * tile[1] >= 128 * 16 * tile[4]]
    assert [tile for tile in RECORDED_TILES if not eval(limit, tiles(*tile))] == spilling


def test_seventy_configs_are_timed_as_at_most_28_programs(stack, scratch, rig):
    """A real worker, whose ocloc notes each build."""
    python, counter = scratch / "bin/python", scratch / "bin/ocloc"
    python.parent.mkdir()
    python.write_text(f'#!/bin/sh\nLD_PRELOAD= exec {TORCH_PYTHON} {MAIN} "$@"\n')
    counter.write_text(f'#!/bin/sh\necho "$1" >>{scratch}/builds\nexec {stack.ocloc} "$@"\n')
    for script in (python, counter):
        script.chmod(0o755)
    env = stack.environment(scratch, PATH=f"{python.parent}:{stack.path}", **VARIABLES)
    env |= {"TUNEFLEET_SIMULATED_CARDS": "", "TUNEFLEET_PYTHON": python, "TUNEFLEET_VLLM": VLLM}
    env |= {"TRITON_INTERPRET": 0, "TUNEFLEET_COMPILE_SLOTS": 2, "TUNEFLEET_COMPILE_TIMEOUT": 1200}
    coordinator = rig.connect(program=stack.tunefleet, env=env)
    cells = [(cell(DENSE, 128, N=4096, K=4096)["problem"], 128)]
    assert not coordinator.survey(cells).refusal
    configs = [
        tiles(*tile, stages) | {"grf_mode": mode}
        for tile in RECORDED_TILES
        for stages, mode in VARIANTS
    ]
    task = coordinator.lease(cells, configs)
    trials = coordinator.expect("result", lambda one: one.task == task, timeout=3600).trials
    assert [trial.status for trial in trials] == ["ok"] * 70, trials[0].message
    timed = [trial for trial in trials if not trial.message]
    builds = (scratch / "builds").read_text().split().count("compile")
    print(f"{len(timed)} programs timed, {builds} runs of ocloc")
    assert len(timed) == len({trial.program for trial in trials}) <= 28
    # A tile has three register modes, and 3.3 builds `small` again if it spills.
    assert builds <= 4 * len(RECORDED_TILES)
