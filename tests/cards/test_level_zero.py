"""The native runner's Level Zero backend, through the real loaders."""

import os
import subprocess

import pytest
from cards.fake_cards import driver_environment, run_program
from harness import ROOT
from native.protocol import RMSNORM


@pytest.mark.parametrize(("loader", "faults"), [("system", ""), ("newer", "0:wrap")])
def test_backend_on_the_test_driver(scratch, loader, faults):
    env = driver_environment(scratch, faults=faults, loader=loader)
    run_program("level_zero_checks", scratch, "driver", env=env)
    assert (scratch / "faults" / "0.wrap").exists() == bool(faults)


@pytest.mark.full
def test_resources_are_read_from_real_b70_machine_code(scratch):
    ocloc = subprocess.check_output([ROOT / "scripts" / "fetch-ocloc"], text=True).strip()
    path = f"{os.path.dirname(ocloc)}:{os.environ['PATH']}"
    run_program("level_zero_checks", scratch, "ocloc", env={"PATH": path})


def test_a_dry_build_refuses_to_pass_without_machine_code():
    done = run_program("tunefleet-native", "build", RMSNORM, "8086:ffff", "0", env={}, status=1)
    assert "no ocloc in PATH knows this card" in done.stderr
