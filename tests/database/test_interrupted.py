"""Commands that change a state folder are killed at one step after another, and run again."""

import contextlib
import itertools
import os
import signal
import time
from pathlib import Path

import psycopg
import pytest
from database.store import config, dense_name, vllm_bytes
from harness import ROOT, run, run_json, wait_until
from postgres import copy_old_postgresql

# The default run takes every ninth step. The full one takes each, and also kills PostgreSQL.
KILLS = pytest.mark.parametrize(
    ("stride", "servers_too"),
    [(9, False), *(pytest.param(1, both, marks=pytest.mark.full) for both in (False, True))],
)


def read(path):
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def names(folder):
    with contextlib.suppress(OSError):
        return sorted(path.name for path in folder.iterdir())
    return []


def appearance(process, state):
    """What can be seen of a command's progress: its files, its servers and its children."""
    home = state / "postgresql"
    ready = [(name, "ready" in read(home / name / "postmaster.pid")) for name in names(home)]
    return ready, read(Path(f"/proc/{process.pid}/task/{process.pid}/children"))


def server_processes(state):
    """The keeper, initdb and every PostgreSQL process have the state's locks open."""
    locks = state / "postgresql" / "locks"
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "fd" / "4").readlink() == locks:
                yield int(process.name)


def kill_at(step, process, state, servers_too):
    """Kills once the appearance has changed `step` times. False if the command ended before."""
    seen = appearance(process, state)
    while step > 0 and process.poll() is None:
        now = appearance(process, state)
        step, seen = step - (now != seen), now
        time.sleep(0.001)
    process.kill()
    process.wait()
    for pid in server_processes(state) if servers_too else ():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    assert process.returncode in (0, -signal.SIGKILL), process.log
    return process.returncode != 0


def add_release(scratch, state, number, **more):
    path = scratch / dense_name(n=128 * number)
    path.write_bytes(vllm_bytes({1: config()}))
    run("import", path, "--state", state, **more)


def count_releases(state, **more):
    return len(run_json("releases", "--state", state, **more))


def assert_tidy(state):
    assert not {"new", "upgrade.sql", "host"} & set(names(state / "postgresql"))
    wait_until(lambda: not list(server_processes(state)))


@pytest.fixture
def old(scratch, state):
    """The variables that find an older PostgreSQL, whose state has one release."""
    copy_old_postgresql(scratch / "old")
    variables = {"TUNEFLEET_POSTGRESQL": scratch / "old" / "bin"}
    add_release(scratch, state, 1, env=variables)
    return variables


@KILLS
def test_an_upgrade(stride, servers_too, old, scratch, state, spawn):
    """A write follows each kill at once, and none may be lost."""
    for kills, step in enumerate(itertools.count(stride, stride)):
        upgrade = spawn("database", "--upgrade", "--state", state, env=old)
        if not kill_at(step, upgrade, state, servers_too):
            break
        add_release(scratch, state, kills + 2, env=old)
    assert kills >= 10 // stride
    assert count_releases(state) == kills + 1
    assert_tidy(state)


def test_an_upgrade_runs_again_while_the_killed_one_s_server_is_still_up(old, state, spawn):
    """The keeper is paused, so that only the next command can tell the server to stop."""
    for data in ("13", "new"):
        pid_file = state / "postgresql" / data / "postmaster.pid"
        upgrade = spawn("database", "--upgrade", "--state", state, env=old)
        while "ready" not in read(pid_file):
            assert upgrade.poll() is None, upgrade.log
            time.sleep(0.001)
        upgrade.send_signal(signal.SIGSTOP)
        server = Path("/proc", read(pid_file).split()[0])
        keeper = int(read(server / "stat").rsplit(")", 1)[1].split()[1])
        os.kill(keeper, signal.SIGSTOP)
        try:
            # Until it has really stopped, it could still take the lock that the kill frees.
            wait_until(lambda: ") T " in read(Path(f"/proc/{keeper}/stat")))  # noqa: B023
            upgrade.kill()
            upgrade.wait()
            again = spawn("database", "--upgrade", "--state", state, env=old)
            wait_until(lambda: not pid_file.exists() or again.poll() is not None)  # noqa: B023
        finally:
            os.kill(keeper, signal.SIGCONT)
        if data == "13":
            assert again.poll() is None, again.log
            again.kill()
    assert again.wait() == 0, again.log
    assert count_releases(state) == 1


@pytest.mark.full
@KILLS
def test_a_first_start(stride, servers_too, state, spawn):
    """Each run meets what the last one left."""
    for step in itertools.count(stride, stride):
        if not kill_at(step, spawn("releases", "--state", state), state, servers_too):
            break
    assert step > stride
    assert count_releases(state) == 0
    assert_tidy(state)


@pytest.mark.full
@KILLS
def test_a_backup_and_a_restore(stride, servers_too, scratch, state, spawn):
    add_release(scratch, state, 1)
    backup, new = scratch / "backup.sql", scratch / "restored"
    backup.write_text("the last backup")
    for step in itertools.count(1):
        killed = kill_at(
            step, spawn("database", "--backup", backup, "--state", state), state, servers_too
        )
        assert backup.read_text() == "the last backup" or "dump complete" in backup.read_text()
        if not killed:
            break
    assert step > 1 and list(scratch.glob("backup*")) == [backup]

    for step in itertools.count(stride, stride):
        kill_at(step, spawn("database", "--restore", backup, "--state", new), new, servers_too)
        if any(name.isdigit() for name in names(new / "postgresql")):
            break
    assert step > stride
    assert run_json("releases", "--state", new) == run_json("releases", "--state", state)
    assert_tidy(new)


@pytest.mark.unmigrated
def test_a_migration_that_is_killed_after_each_of_its_files(database, sql, spawn):
    """An uncommitted row with a migration's number holds the command just after that file."""
    versions = sorted(int(path.name[:3]) for path in (ROOT / "db" / "migrations").iterdir())
    sql("CREATE TABLE tunefleet_migrations (version integer PRIMARY KEY, name text)")
    blocked = """SELECT 1 FROM pg_stat_activity
                 WHERE datname = current_database() AND wait_event = 'transactionid'"""
    for version in versions:
        with psycopg.connect(database) as blocker:
            blocker.execute("INSERT INTO tunefleet_migrations VALUES (%s)", [version])
            command = spawn("releases", "--db", database)
            wait_until(lambda: sql(blocked))
            command.kill()
            command.wait()
            blocker.rollback()
        wait_until(lambda: not sql(blocked))
        assert sql("SELECT to_regclass('releases')") == [(None,)]
    assert run_json("releases", "--db", database) == []
    assert sql("SELECT array_agg(version ORDER BY version) FROM tunefleet_migrations") == [
        (versions,)
    ]
