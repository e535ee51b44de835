import signal
import subprocess

import pytest
from harness import BUILD, ROOT, free_endpoint, run, wait_until


@pytest.mark.unmigrated
def test_queries_and_transactions(database):
    subprocess.run([BUILD / "query_checks", database], check=True)


@pytest.mark.unmigrated
def test_commands_that_start_together_migrate_once(database, sql, spawn):
    commands = [spawn("releases", "--db", database) for _ in range(4)]
    assert [command.wait() for command in commands] == [0] * 4
    applied = [name for (name,) in sql("SELECT name FROM tunefleet_migrations ORDER BY version")]
    assert applied == sorted(path.name for path in (ROOT / "db" / "migrations").iterdir())


@pytest.mark.unmigrated
def test_a_failed_migration_leaves_nothing(database, sql):
    sql("CREATE TABLE channels (mine text)")
    assert "001_schema.sql" in run("releases", "--db", database, status=1).stderr
    assert sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [("channels",)]


def test_a_newer_schema_is_refused(store, sql):
    sql("INSERT INTO tunefleet_migrations (version, name) VALUES (999, 'future')")
    assert "upgrade tunefleet" in run("releases", status=2).stderr


def test_a_database_that_cannot_hold_every_message_is_refused(postgres, sql):
    sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    assert "LATIN1" in run("releases", "--db", postgres.uri("latin"), status=2).stderr


def test_no_message_shows_a_password(scratch):
    for uri, status in [
        (f"postgresql://me:hunter2@/none?host={scratch}", 1),
        (f"postgresql://me:a/hunter2@/none?host={scratch}", 2),
        ("password=hunter2 nonsense", 2),
    ]:
        assert "hunter2" not in run("releases", "--db", uri, status=status).stderr


def test_a_paused_server_is_an_outage_and_cannot_hold_up_ctrl_c(postgres, spawn):
    def coordinator():
        uri = postgres.new_database() + "&connect_timeout=5"
        started = spawn("coordinator", "--db", uri, "--listen", free_endpoint())
        started.wait_for("listening on")
        return started

    staying, leaving = coordinator(), coordinator()
    with postgres.paused():
        leaving.send_signal(signal.SIGINT)
        assert leaving.wait(120) == 0
        staying.wait_for("does not answer")
    wait_until(lambda: staying.log.count("listening on") == 2)
