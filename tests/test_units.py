"""Runs each cmocka program."""

import subprocess
from pathlib import Path

import pytest
from harness import BUILD


@pytest.mark.parametrize(
    "name", sorted(path.stem for path in Path(__file__).parent.glob("*/test_*.c"))
)
def test_program_passes(name):
    done = subprocess.run([BUILD / name], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "PASSED" in done.stdout + done.stderr
