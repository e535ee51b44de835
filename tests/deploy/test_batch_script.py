"""The batch script under bash 4.4, with stand-ins for Slurm's and Apptainer's commands."""

import os
import subprocess

import pytest
from harness import DEPS, MOCK, ROOT, TUNEFLEET, environment

STAND_INS = {
    "scontrol": "echo 'NodeAddr=::1 NodeHostName=first'",
    "srun": 'shift 2; exec "$@"',
    "apptainer": 'echo "$@" >apptainer.log; until [ "$1" = image ]; do shift; done; shift\n'
    'exec "$@"',
    "nvidia-smi": "",
}


@pytest.fixture
def submit(scratch):
    programs = scratch / "bin"
    programs.mkdir()
    (programs / "tunefleet").symlink_to(TUNEFLEET)
    (programs / "tunefleet-entrypoint").symlink_to(ROOT / "deploy" / "entrypoint")

    def run_script(*flags, **stand_ins):
        for name, body in {**STAND_INS, **stand_ins}.items():
            (programs / name).write_text(f"#!/bin/sh\n{body}\n")
            (programs / name).chmod(0o755)
        variables = {**MOCK, "PATH": f"{programs}:{os.environ['PATH']}", "TMPDIR": scratch}
        variables |= {"SLURM_JOB_ID": os.getpid(), "SLURMD_NODENAME": "first"}
        variables |= {"SLURM_CPUS_ON_NODE": 1, "TUNEFLEET_IMAGE": "image"}
        command = [DEPS / "old-bash/bin/bash", ROOT / "deploy/slurm/campaign.sbatch", *flags]
        return subprocess.run(
            [*command, "--shape", "128x128", "--batch-sizes", "1", "--budget", "2"],
            cwd=scratch,
            env=environment(variables),
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run_script


def test_workers_run_in_the_image_through_its_entrypoint(submit, scratch):
    done = submit("--out", "configs")
    assert done.returncode == 0, done.stderr
    assert (scratch / "configs" / "tunefleet-manifest.json").exists()
    assert "--nv image tunefleet-entrypoint worker" in (scratch / "apptainer.log").read_text()


def test_the_job_ends_with_its_workers(submit):
    done = submit(srun="exit 1")
    assert done.returncode == 1 and "ended early" in done.stderr


def test_the_job_has_the_exit_status_of_tune(submit):
    assert submit("--no-such-flag").returncode == 2
