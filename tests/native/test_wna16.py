"""native-wna16-gemm against the library that defines its layout, and against oneDNN."""

import json
import math
import subprocess
from array import array

import pytest
from cards.fake_cards import onednn_environment, run_program
from harness import DEPS, ROOT, TORCH_PYTHON
from native.protocol import Host, built_in, passes

KERNEL = built_in("native-wna16-gemm")


def problem(N, K, bits, group_size, zero_points=0, g_idx=0, dtype="bfloat16"):
    return dict(locals())


# Cases that differ only in their sizes share a binary.
COMMON = [
    problem(72, 384, 4, 128),
    problem(200, 64, 4, 32),
    problem(40, 264, 4, 0),
    problem(77, 192, 4, 64, zero_points=1, g_idx=1, dtype="float16"),
    problem(70, 131, 8, 0, zero_points=1),
    problem(33, 260, 8, 128, zero_points=1),
]
EVERY_KIND = [
    problem(75, K, bits, group_size, zero_points, g_idx, dtype)
    for K, dtype in ((256, "bfloat16"), (256, "float16"), (163, "bfloat16"))
    for bits in (4, 8)
    for zero_points in (0, 1)
    for group_size, g_idx in ((32, 0), (128, 0), (0, 0), (64, 1))
]


def relative_error(path):
    found, expected = (array("f", file.read_bytes()) for file in (path, path.parent / "expected"))
    return math.dist(found, expected) / math.hypot(*expected)


@pytest.mark.parametrize(
    "problems", [COMMON, pytest.param(EVERY_KIND, marks=pytest.mark.full)], ids=["common", "all"]
)
def test_tensors_packed_by_compressed_tensors(scratch, problems):
    cases = [scratch / f"case{index}" for index in range(len(problems))]
    for case, fields in zip(cases, problems, strict=True):
        case.mkdir()
        (case / "cell.json").write_text(json.dumps({"problem": fields, "batch": 37}))
    script = ROOT / "tests" / "native" / "pack_weights.py"
    subprocess.run([TORCH_PYTHON, script, DEPS / "compressed-tensors", *cases], check=True)
    run_program("run_on_files", scratch / "cache", "cpu", "", KERNEL, *cases, env={})
    for case, fields in zip(cases, problems, strict=True):
        assert relative_error(case / "reference") < 1e-5, fields
        assert relative_error(case / "kernel") < 3e-3, fields


def test_onednn_is_validated_and_timed_as_the_baseline(scratch):
    with Host(scratch, env=onednn_environment(scratch)) as host:
        for fields in (
            problem(96, 256, 4, 128),
            problem(96, 256, 4, 32, zero_points=1, dtype="float16"),
            problem(96, 256, 4, 0),
            problem(96, 256, 8, 64, zero_points=1),
        ):
            (vendor,) = host.measure(KERNEL, fields, 5, [None], samples=3)
            assert passes(vendor), fields
            assert len(vendor["samples_us"]) == 3 and min(vendor["samples_us"]) > 0
        (vendor,) = host.measure(KERNEL, problem(96, 256, 4, 128, g_idx=1), 5, [None])
        assert vendor["status"] == "unsupported" and "g_idx" in vendor["message"]
