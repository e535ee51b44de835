"""A disk that really fills up, under the database, a worker's cache and the embedded state."""

import contextlib
import errno
import json
import os
import subprocess

import psycopg
import pytest
from cluster import Cluster
from coordinator.audit import audit, campaign, runners, running_campaigns, trial_count
from harness import run, wait_until
from postgres import Postgres

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root"),
]

SLOW = {"compile_seconds": 0.1, "trial_seconds": 0.02}
FULL = "No space left on device"


class Disk:
    def __init__(self, folder):
        self.folder, self.ballast = folder, folder / "ballast"

    def fill(self):
        with self.ballast.open("ab", buffering=0) as file, pytest.raises(OSError) as refusal:
            while True:
                file.write(bytes(1 << 16))
        assert refusal.value.errno == errno.ENOSPC

    def fill_until(self, condition):
        """What the processes free is taken from them again."""
        wait_until(lambda: self.fill() or condition())

    def free(self):
        self.ballast.unlink()


@pytest.fixture
def disk(scratch):
    folder = scratch / "disk"
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=160m", "tmpfs", folder], check=True)
    yield Disk(folder)
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_the_database_fills_up(scratch, disk):
    server = Postgres(durable=True, parent=disk.folder)
    try:
        with Cluster(scratch, server.new_database()) as cluster:
            coordinator = cluster.start_coordinator()
            coordinator.wait_for("listening on")
            cluster.start_worker("north", "--compile-slots=2", env=runners(**SLOW))
            cluster.submit(*campaign(0, budget=96))
            wait_until(lambda: trial_count(cluster))
            disk.fill_until(lambda: FULL in coordinator.log)
            disk.free()
            # A server that could not write its log has stopped, and its supervisor starts it.
            with contextlib.suppress(psycopg.OperationalError):
                assert running_campaigns(cluster) == 1
            server.call("pg_ctl", "stop", "-w", "-m", "fast", check=False)
            server.start()
            audit(cluster)
            assert coordinator.poll() is None
    finally:
        server.remove()


def test_a_workers_cache_fills_up(scratch, database, disk):
    with Cluster(scratch, database) as cluster:
        cluster.start_coordinator().wait_for("listening on")
        cluster.start_worker("north", "--cache", disk.folder / "cache", env=runners(**SLOW))
        cluster.submit(*campaign(0))
        wait_until(lambda: trial_count(cluster))
        disk.fill_until(lambda: FULL in json.dumps(cluster.operate("status")))
        disk.free()
        audit(cluster)
        assert not cluster.sql("SELECT message FROM trials WHERE status = 'compile_error'")


def test_the_embedded_state_fills_up_and_the_same_command_resumes(scratch, disk, spawn):
    command = ["tune", *campaign(0, budget=96), "--state", disk.folder / "state", "--json"]
    first = spawn(*command, env=runners(**SLOW))
    wait_until(lambda: len(list(disk.folder.glob("state/cache/binaries/*"))) > 8)
    disk.fill_until(lambda: first.poll() is not None or FULL in first.log)
    disk.free()
    first.terminate()
    assert first.wait(120) == 1 and FULL in first.log

    second = run(*command, env=runners())
    assert "Resuming campaign 1" in second.stderr
    status = json.loads(second.stdout)
    assert (status["state"], status["progress"]["cells_done"]) == ("done", 8)


def test_an_export_that_does_not_fit_leaves_the_old_files(state, disk):
    out = disk.folder / "configs"

    def files():
        return {path.name: path.read_bytes() for path in out.iterdir()}

    run("tune", *campaign(0), "--state", state, "--out", out, env=runners())
    before = files()
    run("tune", *campaign(0), "--state", state, "--retune", env=runners(landscape=1))
    disk.fill()
    failed = run("export", "--state", state, "--out", out, status=None)
    assert failed.returncode != 0 and FULL in failed.stderr
    assert files() == before
    disk.free()
    run("export", "--state", state, "--out", out)
    assert files().keys() == before.keys() and files() != before
