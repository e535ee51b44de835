"""A real race on two cores. Whether a launch shows it is chance, so this takes many campaigns."""

import json

import pytest
from harness import run

SOURCE = """
TF_KERNEL void clear(__global float *y, int n) {
    for (int i = 0; i < n; i++)
        y[i] = 0;
}
#ifdef SPLIT
TF_KERNEL void sum(__global const float *x, __global float *y, int M, int n) {
    for (int i = 0; SPLIT && i < n; i++)
        y[i] += x[get_group_id(0) * n + i];
    for (int i = 0; !SPLIT && i < n; i++)
        for (int row = 0; row < M; row++)
            ((volatile __global float *)y)[i] += x[row * n + i];
}
#endif
"""
MANIFEST = {
    "manifest_version": 1,
    "name": "column-sums",
    "runner": "native",
    "source": "sums.cl",
    "problem": {"n": 4096},
    "shape": ["n"],
    "batch_sizes": [4, 16, 64],
    "parameters": {"SPLIT": [0, 1]},
    "default": {"SPLIT": 0},
    "reference": "default",
    "tensors": {
        "x": {"role": "input", "type": "float32", "shape": ["M", "n"], "uniform": [0.5, 1.5]},
        "y": {"role": "output", "type": "float32", "shape": ["n"]},
    },
    "stages": [
        {
            "entry": "clear",
            "launch": {"groups": [1], "local": [1]},
            "arguments": ["y", "n"],
            "parameters": False,
        },
        {
            "entry": "sum",
            "launch": {"groups": ["SPLIT ? M : 1"], "local": [1]},
            "arguments": ["x", "y", "M", "n"],
        },
    ],
}


@pytest.mark.full
def test_a_race_is_published_in_none_of_30_campaigns(scratch, postgres):
    kernel = scratch / "kernel"
    kernel.mkdir()
    (kernel / "kernel.json").write_text(json.dumps(MANIFEST))
    (kernel / "sums.cl").write_text(SOURCE)
    published = []
    for seed in range(30):
        # A new database each time, since one that has seen the race bars the config for good.
        out, flags = scratch / f"out{seed}", ["--search", "exhaustive", "--seed", seed]
        flags += ["--db", postgres.new_database(), "--devices", "cpu", "--out", out]
        run("tune", "--kernel", kernel, *flags, env={"POCL_MAX_PTHREAD_COUNT": 2})
        (file,) = out.glob("kernel=*")
        published.append(any(entry["SPLIT"] for entry in json.loads(file.read_text()).values()))
    assert published == [False] * 30
