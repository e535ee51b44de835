"""A private PostgreSQL server, apart from the one that tunefleet embeds."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
from harness import DEPS

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: int(path.parent.name))


class Postgres:
    def __init__(self, durable=False, parent="/tmp", settings="", standby_of=None):
        self.folder = Path(tempfile.mkdtemp(prefix="tf-pg-", dir=parent))
        self.data = self.folder / "data"
        self.user = "nobody" if os.geteuid() == 0 else None
        self.settings = f"-c fsync={'on' if durable else 'off'} {settings}"
        self.databases = 0
        if self.user:
            shutil.chown(self.folder, self.user)
        if standby_of:
            self.call("pg_basebackup", "-d", standby_of.uri(""), "-R", "-N", "-c", "fast")
        else:
            self.call("initdb", "-U", "tunefleet", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        self.start()

    def call(self, program, *args, check=True):
        command = [PROGRAMS / program, "-D", self.data, *args]
        subprocess.run(command, user=self.user, cwd="/", stdout=subprocess.DEVNULL, check=check)

    def start(self):
        settings = f"-k {self.folder} -h '' {self.settings}"
        self.call("pg_ctl", "start", "-w", "-t", "300", "-l", self.folder / "log", "-o", settings)

    def stop(self):
        self.call("pg_ctl", "stop", "-w", "-m", "immediate", check=False)

    @contextlib.contextmanager
    def paused(self):
        """Its sockets stay open and its kernel answers, as when its machine's disk hangs."""
        postmaster = int((self.data / "postmaster.pid").read_text().split()[0])
        os.kill(postmaster, signal.SIGSTOP)
        children = subprocess.check_output(["pgrep", "-P", str(postmaster)]).split()
        try:
            for child in children:
                os.kill(int(child), signal.SIGSTOP)
            yield
        finally:
            for process in [*children, postmaster]:
                os.kill(int(process), signal.SIGCONT)

    def promote(self):
        self.call("pg_ctl", "promote", "-w", "-t", "300")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def uri(self, name):
        return f"postgresql:///{name}?host={self.folder}&user=tunefleet"

    def new_database(self, template="template1"):
        self.databases += 1
        name = f"test{self.databases}"
        query(self.uri("postgres"), f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.uri(name)

    def drop_databases(self):
        """Or a run would hold gigabytes of them."""
        made = "SELECT datname FROM pg_database WHERE datname LIKE 'test%'"
        for (name,) in query(self.uri("postgres"), made):
            query(self.uri("postgres"), f"DROP DATABASE {name} WITH (FORCE)")


def query(uri, statement, *parameters):
    """Runs one statement, with %s placeholders, and gives its rows as tuples."""
    with psycopg.connect(uri, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else []


def copy_old_postgresql(target):
    """PostgreSQL's user may not be able to reach the original, whose path its programs hold."""
    source = DEPS / "old-postgresql"
    subprocess.run(["cp", "-a", source, target], check=True)
    same_length = bytes(target).rjust(len(bytes(source)), b"/")
    assert len(same_length) == len(bytes(source))
    for program in (target / "bin" / name for name in ("initdb", "postgres")):
        program.write_bytes(program.read_bytes().replace(bytes(source), same_length))
