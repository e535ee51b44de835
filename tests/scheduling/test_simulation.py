"""The coordinator's real core in a seeded simulation. `sim_storms SEED 1` repeats one seed."""

import json
import subprocess

import pytest
from harness import BUILD


def simulate(program, *args):
    done = subprocess.run([BUILD / program, *map(str, args)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_scheduling_policies():
    assert "[       OK ]" in simulate("sim_scenarios")


@pytest.mark.parametrize(
    ("first", "count"), [(0, 1000), pytest.param(1000, 10000, marks=pytest.mark.full)]
)
def test_campaigns_survive_storms(first, count):
    totals = json.loads(simulate("sim_storms", first, count))
    assert totals["lost_leases"] > count
    assert totals["restarts"] > count / 2
    assert totals["restarts_after_wrong"] > count / 20
    assert totals["restarts_after_failure"] > count / 20
    assert totals["poisonings"] > 0


def test_a_seed_repeats_exactly():
    assert simulate("sim_storms", 7, 10) == simulate("sim_storms", 7, 10)
