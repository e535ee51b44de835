"""The batch script on a real Slurm of two nodes, both on this host. Needs root."""

import os
import subprocess

import pytest
from harness import BUILD, MOCK, ROOT, environment, free_port, run_json, wait_until

pytestmark = pytest.mark.full

NODES = ["node1", "node2"]


@pytest.fixture
def slurm(scratch, spawn):
    """Gives the variables that lead Slurm's commands to it."""
    munge = scratch / "munge.socket"
    subprocess.run(["/usr/sbin/mungekey", f"--keyfile={scratch}/munge.key"], check=True)
    files = [f"--{name}-file={scratch}/munge.{name}" for name in ("key", "pid", "seed")]
    spawn("--foreground", "--force", f"--socket={munge}", *files, program="/usr/sbin/munged")
    wait_until(munge.exists)

    (scratch / "slurm.conf").write_text(
        f"""ClusterName=tunefleet
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={free_port()}
AuthInfo=socket={munge}
SlurmUser=root
StateSaveLocation={scratch}/slurmctld
SlurmctldPidFile={scratch}/slurmctld.pid
SlurmdSpoolDir={scratch}/%n
SlurmdPidFile={scratch}/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
ReturnToService=2
"""
        + "".join(
            f"NodeName={node} NodeHostname=localhost NodeAddr=127.0.0.1 Port={free_port()} CPUs=2\n"
            for node in NODES
        )
        + "PartitionName=all Nodes=ALL Default=YES State=UP\n"
    )
    variables = {"SLURM_CONF": scratch / "slurm.conf"}
    spawn("-D", program="/usr/sbin/slurmctld", env=variables)
    for node in NODES:
        spawn("-D", "-N", node, program="/usr/sbin/slurmd", env=variables)

    def idle():
        listing = ["sinfo", "--noheader", "--Node", "--format=%t"]
        done = subprocess.run(listing, env=environment(variables), capture_output=True, text=True)
        return done.stdout.split() == ["idle"] * len(NODES)

    wait_until(idle)
    return variables


def test_a_campaign_runs_across_an_allocation(slurm, scratch):
    variables = {**slurm, **MOCK, "PATH": f"{BUILD}:{os.environ['PATH']}", "TMPDIR": scratch}
    script = ROOT / "deploy" / "slurm" / "campaign.sbatch"
    tune = ["--shape", "512x512", "--budget", "16", "--out", "configs"]
    done = subprocess.run(
        ["sbatch", "--wait", "--nodes=2", "--output=job.log", script, *tune],
        cwd=scratch,
        env=environment(variables),
        timeout=600,
    )
    log = (scratch / "job.log").read_text()
    assert done.returncode == 0, log
    assert "18 of 18 cells validated" in log
    assert (scratch / "configs" / "tunefleet-manifest.json").exists()
    assert list(scratch.glob(".tunefleet-keys-*")) == []
    assert run_json("status", "1", "--state", scratch / "tunefleet-state")[0]["state"] == "done"
