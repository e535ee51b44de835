"""The benchmarks that read an export, in Triton's interpreter."""

import json
import subprocess

import pytest
from harness import ROOT, TORCH_PYTHON, VLLM, environment
from triton_runner import DENSE, MOE, cell, tiles

GEMM = "N=64,K=256,device_name=Test_CPU,dtype=fp8_w8a8,block_shape=[128,128].json"
LAYER = "E=4,N=64,device_name=Test_CPU.json"


def export(folder, k_tile):
    files = {
        GEMM: (DENSE, {"N": 64, "K": 256}, tiles(16, 64, k_tile)),
        LAYER: (
            MOE,
            {"E": 4, "N": 64, "hidden": 64, "top_k": 1},
            tiles(16, 128, 64) | {"SPLIT_K": 1},
        ),
    }
    manifest = {}
    folder.mkdir()
    for name, (kernel, problem, config) in files.items():
        (folder / name).write_text(json.dumps({"1": config, "4": config}))
        manifest[name] = {"kernel": kernel.name, "problem": cell(kernel, 1, **problem)["problem"]}
    (folder / "tunefleet-manifest.json").write_text(json.dumps({"files": manifest}))
    return folder


def benchmark(name, *arguments):
    command = [TORCH_PYTHON, ROOT / "tests" / "bench" / name, "--vllm", VLLM, *arguments]
    interpreted = environment({"TRITON_INTERPRET": 1})
    return subprocess.run(command, env=interpreted, capture_output=True, text=True)


def test_the_loader_check_tells_a_right_export_from_a_wrong_one(tmp_path):
    done = benchmark("gpu_loader.py", export(tmp_path / "a", 128), export(tmp_path / "b", 256))
    rows = [line for line in done.stdout.splitlines() if line.startswith(("N=", "E="))]
    assert ["WRONG" in row for row in rows] == [False, False, True, False], done.stderr
    assert done.returncode == 1 and "Using configuration from" in done.stdout


@pytest.mark.full
def test_the_comparison_times_every_cell_of_every_folder(tmp_path):
    folders = [str(export(tmp_path / "a", 128)), str(export(tmp_path / "b", 64))]
    done = benchmark("gpu_compare.py", *folders, "--json", tmp_path / "cells.json")
    assert done.returncode == 0, done.stderr
    cells = json.loads((tmp_path / "cells.json").read_text())
    assert [list(one["us"]) for one in cells] == [["default", *folders]] * 4
