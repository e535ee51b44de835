"""The private PostgreSQL of a state folder."""

import json
import os
import pwd
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from database.store import config, contents, dense_name, vllm_bytes
from harness import BUILD, ROOT, TUNEFLEET, run, run_json, wait_until
from postgres import copy_old_postgresql


def servers(state):
    return list(state.glob("postgresql/*/postmaster.pid"))


def import_file(scratch, state, **more):
    path = scratch / dense_name()
    path.write_bytes(vllm_bytes({1: config()}))
    run("import", path, "--state", state, **more)


def ask(state, statement):
    return run("database", "--state", state, "--", "psql", "-XAtc", statement).stdout


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A stopped state with one release, below a folder that only its owner can enter."""
    folder = tmp_path_factory.mktemp("embedded")
    import_file(folder, folder / "state", env={"TUNEFLEET_DB": "", "TUNEFLEET_COORDINATOR": ""})
    return folder / "state"


@pytest.fixture
def used(made, state):
    subprocess.run(["cp", "-a", made, state], check=True)
    return state


@pytest.fixture
def hold(spawn, scratch):
    """Starts a command that holds a state until it is stopped."""
    started = []

    def start(state):
        marker = scratch / f"held{len(started)}"
        script = 'touch "$0"; while [ -e "$0" ]; do sleep 0.05; done'
        holder = spawn("database", "--state", state, "--", "sh", "-c", script, marker)
        holder.leave = lambda: (marker.unlink(missing_ok=True), holder.wait())[1]
        started.append(holder)
        wait_until(lambda: marker.exists() or holder.poll() is not None)
        assert holder.poll() is None, holder.log
        return holder

    yield start
    for holder in started:
        holder.leave()


def test_the_last_command_to_leave_stops_the_server(used, hold):
    first, second = hold(used), hold(used)
    (pid_file,) = servers(used)
    server = pid_file.read_text().split()[0]
    assert Path("/proc", server).stat().st_uid != 0
    assert first.leave() == 0
    assert len(run_json("releases", "--state", used)) == 1
    assert pid_file.read_text().split()[0] == server
    assert "in use" in run("database", "--upgrade", "--state", used, status=1).stderr
    assert second.leave() == 0
    assert not servers(used) and not (used / "postgresql" / "host").exists()


def test_the_server_has_no_port_and_a_private_socket(used, hold):
    hold(used)
    assert ask(used, "SHOW listen_addresses").strip() == ""
    sockets = Path(ask(used, "SHOW unix_socket_directories").strip())
    assert stat.S_IMODE(sockets.stat().st_mode) == 0o700


def test_commands_that_start_together_share_a_new_state_with_a_long_odd_path(scratch, spawn):
    state = scratch / ("long" * 40) / 'it\'s $HOME "é" `x`'
    commands = [spawn("releases", "--json", "--state", state) for _ in range(3)]
    assert [command.wait() for command in commands] == [0] * 3
    assert [json.loads(command.output) for command in commands] == [[]] * 3
    assert not servers(state)


def test_the_server_stops_when_its_command_is_killed(used, hold):
    hold(used).kill()
    wait_until(lambda: not servers(used))
    assert len(run_json("releases", "--state", used)) == 1


def test_data_survives_a_killed_server(used, hold):
    holder = hold(used)
    ask(used, "CREATE TABLE kept AS SELECT 42")
    server = int(servers(used)[0].read_text().split()[0])
    os.kill(server, signal.SIGKILL)
    holder.leave()
    assert ask(used, "TABLE kept").strip() == "42"


def test_a_folder_that_another_host_holds_is_refused(used):
    record = used / "postgresql" / "host"
    record.write_text(json.dumps({"host": "node7", "boot": "other", "socket_folder": "/none"}))
    refusal = run("releases", "--state", used, status=2).stderr
    assert "another host (node7)" in refusal and str(record) in refusal
    record.write_text(json.dumps({"host": os.uname().nodename, "boot": "before a restart"}))
    assert len(run_json("releases", "--state", used)) == 1


def test_a_state_that_cannot_be_a_folder_is_bad_input(scratch):
    (scratch / "file").touch()
    assert "--state" in run("releases", "--state", scratch / "file" / "state", status=2).stderr


def test_an_ordinary_user_gets_the_default_state(scratch):
    user = pwd.getpwnam("daemon") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    home = scratch / "home"
    home.mkdir(0o700)
    os.chown(home, user.pw_uid, -1)
    program = shutil.copy(TUNEFLEET, scratch)
    done = subprocess.run(
        [program, "releases", "--json"],
        user=user.pw_uid,
        cwd="/",
        env={"HOME": home, "PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "[]\n"), done.stderr
    state = home / ".local" / "state" / "tunefleet"
    assert state.stat().st_uid == user.pw_uid and stat.S_IMODE(state.stat().st_mode) == 0o700
    assert not servers(state)


def test_an_older_postgresql_s_state_has_a_way_forward(scratch, state):
    copy_old_postgresql(scratch / "old")
    old = {"TUNEFLEET_POSTGRESQL": scratch / "old" / "bin"}
    import_file(scratch, state, env=old)
    run("export", "--state", state, "--out", scratch / "before", env=old)
    client = run("database", "--state", state, "--", "pg_dump", "--version", env=old)
    assert "(PostgreSQL) 13." in client.stdout

    refusal = run("releases", "--state", state, status=1).stderr
    assert "PostgreSQL 13 wrote" in refusal and "database --upgrade" in refusal
    moved = run_json("database", "--upgrade", "--state", state, env=old)
    assert moved["from"] == 13 < moved["to"]
    run("export", "--state", state, "--out", scratch / "after")
    assert contents(scratch / "after", "*") == contents(scratch / "before", "*")
    assert (state / "postgresql" / "13" / "PG_VERSION").exists()


@pytest.mark.full
def test_a_bundle_in_a_folder_that_only_its_owner_can_enter(scratch):
    made = subprocess.check_output(
        [ROOT / "deploy" / "bundle", BUILD, scratch], env={**os.environ, "XZ_LEVEL": "0"}, text=True
    )
    home = scratch / "root"
    home.mkdir(0o700)
    subprocess.run(["tar", "-xf", made.strip(), "--strip-components=1", "-C", home], check=True)
    question = "SELECT setting FROM pg_config WHERE name = 'SHAREDIR'"
    for _ in range(2):
        command = [home / "bin" / "tunefleet", "database", "--state", home / "state", "--", "psql"]
        shared = Path(subprocess.check_output([*command, "-XAtc", question], text=True).strip())
        assert "libexec/tunefleet/postgresql" in str(shared)
        assert shared.is_relative_to(home) or not shared.exists(), "the copy was left behind"


def test_a_backup_restores_into_a_new_state_only_and_only_if_whole(used, scratch):
    backup, new = scratch / "backup.sql", scratch / "new"
    assert "no database" in run("database", "--backup", backup, "--state", new, status=2).stderr
    assert "ordinary" in run("database", "--backup", scratch, "--state", used, status=2).stderr
    assert run_json("database", "--backup", backup, "--state", used)["file"] == str(backup)
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "already" in run("database", "--restore", backup, "--state", used, status=2).stderr
    whole = backup.read_text()
    backup.write_text(whole[: whole.index("COPY public.releases")])
    assert "cut short" in run("database", "--restore", backup, "--state", new, status=2).stderr
    backup.write_text(whole.replace("COPY public.releases", "COPY public.absent"))
    assert "absent" in run("database", "--restore", backup, "--state", new, status=1).stderr
    assert {path.name for path in (new / "postgresql").iterdir()} == {"locks", "log"}
