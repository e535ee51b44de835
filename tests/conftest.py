import functools
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from harness import TUNEFLEET, Background, assert_no_sanitizer_report, run
from postgres import Postgres, query

KEPT_VARIABLES = {"TUNEFLEET_BUILD", "TUNEFLEET_DEPS"}

# Without bytecode, each process that imports torch or vLLM compiles thousands of files.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The stand-ins start with `env python3`, which may otherwise be a version manager's slow shim.
os.environ["PATH"] = f"{Path(sys.executable).resolve().parent}:{os.environ['PATH']}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"only a test that needs a GPU may skip in CI: {report.longrepr}"
    return report


@pytest.fixture
def scratch():
    """A folder that other users can enter, unlike tmp_path, and short enough for sockets."""
    folder = Path(tempfile.mkdtemp(prefix="tf-", dir="/tmp"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(autouse=True)
def isolated(monkeypatch, scratch):
    """No test sees the user's settings or state, or waits for another test's card."""
    for name in list(os.environ):
        if name.startswith("TUNEFLEET_") and name not in KEPT_VARIABLES:
            monkeypatch.delenv(name)
    (scratch / "locks").mkdir()
    (scratch / "locks").chmod(0o1777)
    monkeypatch.setenv("XDG_STATE_HOME", str(scratch / "default-state"))
    monkeypatch.setenv("TUNEFLEET_LOCK_DIR", str(scratch / "locks"))


@pytest.fixture
def state(scratch):
    return scratch / "state"


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(scope="session")
def migrated(postgres):
    """The name of a template that has the schema, since copying is faster than migrating."""
    query(postgres.uri("postgres"), "CREATE DATABASE migrated")
    run("releases", "--db", postgres.uri("migrated"))
    return "migrated"


@pytest.fixture
def database(request, postgres, migrated):
    bare = request.node.get_closest_marker("unmigrated")
    yield postgres.new_database() if bare else postgres.new_database(migrated)
    postgres.drop_databases()


@pytest.fixture
def sql(database):
    return functools.partial(query, database)


@pytest.fixture
def spawn(scratch):
    started = []

    def start(*args, program=TUNEFLEET, **more):
        started.append(Background([program, *args], scratch / f"process{len(started)}", **more))
        return started[-1]

    yield start
    for process in started:
        process.interrupt()
    for process in started:
        process.wait_or_kill()
        print(f"--- {' '.join(process.args[1:])}\n{process.log[-4000:]}")
    for process in started:
        assert_no_sanitizer_report(process.log)
