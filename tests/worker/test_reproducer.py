"""The command that a worker logs for a crashed candidate really runs it again."""

import json
import shlex

import pytest
from cluster import Cluster
from harness import mock_script, run, wait_until

SHAPES = [
    ["--shape=512x1024"],
    ["--moe-shape=E=8,N=256,hidden=512,top_k=2", "--quant=w4a16"],
]


@pytest.mark.parametrize("shape", SHAPES, ids=["dense", "moe"])
def test_the_logged_command_meets_the_same_crash(scratch, database, shape):
    crash = {"do": "crash", "when": {"num_stages": 3}}
    with Cluster(scratch, database) as cluster:
        coordinator = cluster.start_coordinator()
        worker = cluster.start_worker("north", env=mock_script(faults=[crash]))
        coordinator.wait_for("listening on")
        cluster.submit(*shape, "--batch-sizes=16", "--space=num_stages=2,3")
        worker.wait_for("a trial ended as crash")
        line = wait_until(lambda: worker.log.partition("to repeat it: ")[2].partition("\n")[0])
        problems = cluster.sql("SELECT problem FROM problems")
    _, *command = shlex.split(line)
    again = run(*command, "--db", database, "--json", env=mock_script(faults=[crash]))
    assert json.loads(again.stdout)["progress"]["failures"]["crash"] >= 1
    assert cluster.sql("SELECT problem FROM problems") == problems
