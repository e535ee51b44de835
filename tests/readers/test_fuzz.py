"""Runs each fuzzer under the sanitizers: briefly, and in the full suite a hundred times longer."""

import subprocess

import pytest
from harness import BUILD

QUICK_CASES = {
    "config": 5_000,
    "expression": 30_000,
    "export": 2_000,
    "log": 2_000,
    "machine-code": 20_000,
    "manifest": 500,
    "model": 2_000,
    "name": 20_000,
    "prior": 500,
    "proof": 500,
    "wire": 20_000,
}


@pytest.mark.parametrize("length", [1, pytest.param(100, marks=pytest.mark.full)])
@pytest.mark.parametrize("reader", QUICK_CASES)
def test_damaged_input_is_read_or_refused(reader, length, tmp_path):
    count = QUICK_CASES[reader] * length
    done = subprocess.run(
        [BUILD / "fuzz", reader, "0", str(count)],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stderr
    # Otherwise the cases are too broken, or too tame, to show anything.
    assert 0.05 * count < int(done.stdout) < 0.95 * count
