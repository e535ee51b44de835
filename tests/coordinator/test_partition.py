"""Hosts in network namespaces, and cables that are pulled in mid-campaign."""

import os
import subprocess

import pytest
from cluster import Cluster
from coordinator.audit import audit, campaign, runners, trial_count
from harness import wait_until

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root"),
]

HOSTS = {"north": 1, "south": 2}
PORT = 7070


class Network:
    """A cable from the head to each host. Nothing leads out of the namespaces."""

    def __init__(self):
        self.names = {host: f"tunefleet-{os.getpid()}-{host}" for host in ("head", *HOSTS)}

    def inside(self, host):
        return ["ip", "netns", "exec", self.names[host]]

    def ip(self, host, words):
        subprocess.run(["ip", "-n", self.names[host], *words.split()], check=True)

    def build(self):
        for name in self.names.values():
            subprocess.run(["ip", "netns", "add", name], check=True)
        self.ip("head", "link set lo up")
        for host, subnet in HOSTS.items():
            self.ip("head", f"link add {host} type veth peer name head netns {self.names[host]}")
            for side, cable, number in (("head", host, 1), (host, "head", 2)):
                self.ip(side, f"address add 10.77.{subnet}.{number}/24 dev {cable}")
                self.ip(side, f"link set {cable} up")

    def remove(self):
        for name in self.names.values():
            subprocess.run(["ip", "netns", "delete", name])

    def cut(self, host):
        """Packets vanish: neither side is told that its connection has ended."""
        self.ip("head", f"route add blackhole 10.77.{HOSTS[host]}.2")
        self.ip(host, f"route add blackhole 10.77.{HOSTS[host]}.1")

    def mend(self, host):
        for side in ("head", host):
            self.ip(side, "route flush type blackhole")


@pytest.fixture
def network():
    made = Network()
    try:
        made.build()
        yield made
    finally:
        made.remove()


@pytest.fixture
def cluster(scratch, database, network):
    """Both hosts are in the middle of a campaign."""
    head = network.inside("head")
    with Cluster(scratch, database, f"tcp://127.0.0.1:{PORT}", head) as made:
        made.start_coordinator("--lease-seconds", 3, listen=f"tcp://*:{PORT}", prefix=head)
        for host, subnet in HOSTS.items():
            made.start_worker(
                host,
                "--compile-slots=2",
                env=runners(compile_seconds=0.2, trial_seconds=0.05),
                endpoint=f"tcp://10.77.{subnet}.1:{PORT}",
                prefix=network.inside(host),
            )
        made.submit(*campaign(0, budget=48))
        wait_until(lambda: all(tasks(made, host, "done") >= 2 for host in HOSTS))
        yield made


def tasks(cluster, host, state):
    statement = """SELECT count(*) FROM tasks JOIN cards ON cards.id = card_id
                   WHERE host = %s AND tasks.state = %s"""
    return cluster.value(statement, host, state)


def test_the_others_finish_and_late_results_change_nothing(cluster, network):
    network.cut("south")
    audit(cluster)
    assert tasks(cluster, "south", "expired") > 0
    published, trials = cluster.sql("TABLE release_files"), trial_count(cluster)

    network.mend("south")
    wait_until(lambda: "stored=false" in cluster.logs("worker"))
    audit(cluster)
    assert (cluster.sql("TABLE release_files"), trial_count(cluster)) == (published, trials)

    done = tasks(cluster, "south", "done")
    cluster.submit(*campaign(1))
    audit(cluster)
    assert tasks(cluster, "south", "done") > done


def test_a_campaign_outlives_the_loss_of_every_host(cluster, network):
    for host in HOSTS:
        network.cut(host)
    wait_until(lambda: cluster.operate("status")[0]["progress"].get("blocked"))
    assert all(tasks(cluster, host, "expired") for host in HOSTS)
    for host in HOSTS:
        network.mend(host)
    audit(cluster)
