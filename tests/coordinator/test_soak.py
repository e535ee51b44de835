"""Campaigns while every kind of process is killed and paused at random."""

import collections
import contextlib
import os
import random
import signal
import time
from pathlib import Path

import pytest
from cluster import Cluster
from coordinator.audit import audit, campaign, runners, running_campaigns, trial_count
from harness import wait_until
from mock.rig import is_running
from postgres import Postgres

LEASE_SECONDS = 3
HOSTS = ("north", "south")
KINDS = ("coordinator", "worker", "runner", "postgres")


def children(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return [
            int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        ]
    return []


def send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class Soak:
    """Restarts what it kills, as systemd would. Any other exit fails the test."""

    def __init__(self, cluster, server, seed):
        self.cluster, self.server = cluster, server
        self.random = random.Random(seed)
        self.campaigns = 0
        self.blows = collections.Counter()
        self.coordinator = self.start_coordinator()
        self.workers = {host: self.start_worker(host) for host in HOSTS}

    def start_coordinator(self):
        return self.cluster.start_coordinator("--lease-seconds", LEASE_SECONDS)

    def start_worker(self, host):
        variables = runners(compile_seconds=0.1, trial_seconds=0.01)
        variables["TUNEFLEET_SIMULATED_CARDS"] = 2
        flags = ["--compile-slots", 2, "--trial-timeout", LEASE_SECONDS]
        return self.cluster.start_worker(host, *flags, env=variables)

    def postmaster(self):
        return int((self.server.data / "postmaster.pid").read_text().split()[0])

    def any_runner(self):
        def all_runners():
            return [pid for worker in self.workers.values() for pid in children(worker.pid)]

        return self.random.choice(wait_until(all_runners))

    def kill_coordinator(self):
        self.coordinator.kill()
        self.coordinator.wait()
        self.coordinator = self.start_coordinator()

    def kill_worker(self):
        host = self.random.choice(HOSTS)
        orphans = children(self.workers[host].pid)
        self.workers[host].kill()
        self.workers[host].wait()
        wait_until(lambda: not any(map(is_running, orphans)), what="its runners to die with it")
        self.workers[host] = self.start_worker(host)

    def kill_runner(self):
        send([self.any_runner()], signal.SIGKILL)

    def kill_postgres(self):
        postmaster = self.postmaster()
        send([postmaster], signal.SIGSTOP)
        family = [postmaster, *children(postmaster)]
        send(family, signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, family)))
        # PostgreSQL takes a predecessor that nobody has reaped yet for a live one.
        for lock in [self.server.data / "postmaster.pid", *self.server.folder.glob(".s.*.lock")]:
            lock.unlink()
        self.server.start()

    def pause(self, kind):
        """About one pause in three outlasts a lease."""
        pids = {
            "coordinator": lambda: [self.coordinator.pid],
            "worker": lambda: [self.workers[self.random.choice(HOSTS)].pid],
            "runner": lambda: [self.any_runner()],
            "postgres": lambda: [self.postmaster(), *children(self.postmaster())],
        }[kind]()
        send(pids, signal.SIGSTOP)
        try:
            time.sleep(self.random.uniform(0, 1.5 * LEASE_SECONDS))
        finally:
            send(pids, signal.SIGCONT)

    def await_progress(self):
        before = trial_count(self.cluster)

        def progressed():
            self.check_daemons()
            if running_campaigns(self.cluster) < 2:
                self.submit()
            return trial_count(self.cluster) > before

        wait_until(progressed, what=f"a trial after {dict(self.blows)}")

    def submit(self):
        """A coordinator without its database says so, and the same command is given again."""
        command = self.cluster.start_operator("tune", "--detach", *campaign(self.campaigns, 48))
        assert command.wait(600) == 0 or "database" in command.log, command.log
        self.campaigns += command.returncode == 0

    def check_daemons(self):
        for daemon in (self.coordinator, *self.workers.values()):
            assert daemon.poll() is None, daemon.log

    def run(self, kills, pauses):
        """Half of the blows fall while the cluster is still recovering from the last."""
        blows = [("kill", kind) for kind in KINDS] * kills
        blows += [("pause", kind) for kind in KINDS] * pauses
        self.random.shuffle(blows)
        self.coordinator.wait_for("listening on")
        for index, (action, kind) in enumerate(blows):
            if index % 2 == 0:
                self.await_progress()
            time.sleep(self.random.uniform(0, 0.3))
            if action == "kill":
                getattr(self, f"kill_{kind}")()
            else:
                self.pause(kind)
            self.blows[action] += 1


@pytest.mark.parametrize(
    ("kills", "pauses"),
    [(2, 1), pytest.param(30, 8, marks=pytest.mark.full)],
    ids=["short", "long"],
)
def test_nothing_is_lost(scratch, kills, pauses):
    """The counts are for each kind of process. SOAK_SEED chooses another order."""
    server = Postgres(durable=True)
    try:
        with Cluster(scratch, server.new_database()) as cluster:
            soak = Soak(cluster, server, int(os.environ.get("SOAK_SEED", 0)))
            soak.run(kills, pauses)
            acknowledged = audit(cluster)
            soak.check_daemons()
            assert cluster.value("SELECT count(*) FROM campaigns") >= soak.campaigns
            tasks = dict(cluster.sql("SELECT state, count(*) FROM tasks GROUP BY 1"))
            print(f"{dict(soak.blows)}, {soak.campaigns} campaigns, tasks {tasks},")
            print(f"{acknowledged} trials acknowledged of {trial_count(cluster)} stored")
    finally:
        server.remove()
