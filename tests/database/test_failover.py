"""A primary and its standby, in one address."""

import signal

import pytest
from cluster import Cluster
from coordinator.audit import INVARIANTS, audit, campaign, runners, running_campaigns, trial_count
from database.store import config, dense_name, vllm_bytes
from harness import free_endpoint, run, run_json, wait_until
from postgres import Postgres, query

SLOW = {"compile_seconds": 0.05, "trial_seconds": 0.01}


def address(*servers):
    hosts = ",".join(str(server.folder) for server in servers)
    return f"host={hosts} user=tunefleet dbname=postgres connect_timeout=2"


def configure(server, setting):
    query(address(server), f"ALTER SYSTEM SET {setting}")
    query(address(server), "SELECT pg_reload_conf()")


def await_replay(primary, standby):
    ((written,),) = query(address(primary), "SELECT pg_current_wal_lsn()")
    replayed = "SELECT pg_last_wal_replay_lsn() >= %s"
    wait_until(lambda: query(address(standby), replayed, written)[0][0])


def cut_off(standby):
    """From here on, the standby misses every commit."""
    configure(standby, "primary_conninfo = ''")
    wait_until(lambda: not query(address(standby), "SELECT pid FROM pg_stat_wal_receiver"))


@pytest.fixture
def pair():
    primary = Postgres()
    run("releases", "--db", address(primary))
    standby = Postgres(standby_of=primary)
    yield primary, standby
    standby.remove()
    primary.remove()


def test_a_standby_serves_readers_and_writers_pass_it_by(pair, scratch, spawn):
    primary, standby = pair
    path = scratch / dense_name()
    path.write_bytes(vllm_bytes({1: config()}))
    assert "standby" in run("import", path, "--db", address(standby), status=1).stderr
    assert "standby" not in run("import", path, "--db", address(standby, primary)).stderr
    await_replay(primary, standby)
    assert len(run_json("releases", "--db", address(standby))) == 1

    waiting = spawn("coordinator", "--db", address(standby), "--listen", free_endpoint())
    waiting.wait_for("waiting for its promotion")
    assert "listening on" not in waiting.log
    standby.promote()
    waiting.wait_for("listening on")


def test_a_hung_primary_is_left_although_its_standby_answers(pair, spawn):
    primary, standby = pair
    leader = spawn("coordinator", "--db", address(primary, standby), "--listen", free_endpoint())
    leader.wait_for("listening on")
    with primary.paused():
        standby.promote()
        leader.wait_for("does not answer")
        wait_until(lambda: leader.log.count("listening on") == 2)


def start_campaign(cluster):
    cluster.start_coordinator().wait_for("listening on")
    worker = cluster.start_worker("north", "--compile-slots=2", env=runners(**SLOW))
    following = cluster.start_operator("tune", *campaign(0, budget=32))
    wait_until(lambda: trial_count(cluster))
    return worker, following


def test_a_synchronous_standby_takes_over_with_every_acknowledged_trial(pair, scratch):
    primary, standby = pair
    configure(primary, "synchronous_standby_names = '*'")
    # The coordinator must wait for the standby even where the server's default does not.
    configure(primary, "synchronous_commit = off")
    with Cluster(scratch, address(primary, standby)) as cluster:
        _, following = start_campaign(cluster)
        cut_off(standby)
        stuck = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        wait_until(lambda: cluster.sql(stuck))
        primary.stop()
        assert running_campaigns(cluster) == 1
        standby.promote()
        audit(cluster)
        assert following.wait(120) == 0, following.log


def test_an_asynchronous_standby_repeats_the_lost_tasks_under_new_ids(pair, scratch):
    primary, standby = pair
    tasks = "SELECT id FROM tasks WHERE state = 'done'"
    with Cluster(scratch, address(primary, standby)) as cluster:
        worker, following = start_campaign(cluster)
        await_replay(primary, standby)
        cut_off(standby)
        kept = set(query(address(standby), "SELECT id FROM tasks"))
        wait_until(lambda: set(cluster.sql(tasks)) - kept)
        worker.send_signal(signal.SIGSTOP)
        lost = set(cluster.sql("SELECT id FROM tasks")) - kept
        primary.stop()
        standby.promote()
        worker.send_signal(signal.SIGCONT)
        assert following.wait(300) == 0, following.log
        assert not lost & set(cluster.sql("SELECT id FROM tasks"))
        for rule, statement in INVARIANTS.items():
            assert not cluster.sql(statement), rule


def test_a_command_does_not_follow_a_stranger_that_got_its_lost_campaign_s_number(pair, scratch):
    primary, standby = pair
    cut_off(standby)
    with Cluster(scratch, address(primary, standby)) as cluster:
        cluster.start_coordinator().wait_for("listening on")
        following = cluster.start_operator("tune", *campaign(0))
        following.wait_for("no worker")
        following.send_signal(signal.SIGSTOP)
        wait_until(lambda: cluster.value("SELECT now() > created_at + '1 s' FROM campaigns"))
        primary.stop()
        standby.promote()
        wait_until(lambda: cluster.logs("coordinator").count("listening on") == 2)
        assert cluster.submit(*campaign(1)) == 1
        following.send_signal(signal.SIGCONT)
        assert following.wait(120) == 1 and "has lost campaign 1" in following.log
