"""Every command against every common flag. Both lists, and what each pair must do, come from
--help, so a new command or flag is tested as soon as it exists."""

import functools
import json
import re
import signal

import pytest
from cluster import Cluster
from database.store import B70, Store, cell, config, dense_name, vllm_bytes
from harness import MOCK, ROOT, TUNEFLEET, free_endpoint, free_port, run, wait_until, without_opencl
from postgres import query
from prove.serving import StandIn

# Each flag gets a value with this word, which a command that obeys has to mention.
MARK = "marked"
SHAPE = ["--shape", "576x2048", "--batch-sizes", "1"]
DAEMON_READY = {"coordinator": "listening on", "dashboard": "http://", "worker": "connected to"}


def words_for(command, scratch):
    """What a command needs to succeed. One that needs nothing is left out."""
    landscape = min((ROOT / "tests" / "data" / "landscapes").glob("*.csv.gz"))
    return {
        "cancel": ["3"],
        "coordinator": ["--listen", free_endpoint()],
        "dashboard": ["--listen", f"127.0.0.1:{free_port()}"],
        "database": ["--backup", "backup.sql"],
        "diff": ["1", "2"],
        "drain": ["spare"],
        "export": ["--out", "out", "--release", "1"],
        "follow": ["2"],
        "history": SHAPE,
        "import": [scratch / dense_name()],
        "keygen": ["--keys", "keys"],
        "lint": [scratch / dense_name()],
        "promote": ["1", "--to", "staging"],
        "prune": ["--older-than", "30"],
        "recheck": ["--release", "1", "--detach"],
        "replay": [landscape, "--budget", "4"],
        "report": ["--release", "1"],
        "rollback": ["1"],
        "shapes": SHAPE,
        "tune": [*SHAPE, "--detach"],
    }.get(command, [])


def promises(command):
    """For each common flag: obeyed, refused or idle."""
    section = run(command, "--help").stdout.split("Flags of every command:")[1]
    return {
        flag: "refused" if "refused:" in text else "idle" if "has no effect" in text else "obeyed"
        for flag, text in re.findall(r"^  --([a-z-]+)(.*)", section, re.MULTILINE)
        if flag != "help"
    }


class Bench:
    """A cluster with two releases, a waiting campaign and a worker, and a state of its own."""

    def __init__(self, cluster, postgres):
        self.cluster, self.folder, self.postgres = cluster, cluster.folder, postgres
        store = Store(cluster.database)
        store.release(cell())
        store.release(cell(winner=config(32)))
        store.connection.close()
        (self.folder / dense_name()).write_bytes(vllm_bytes({4: config()}))
        (self.folder / MARK).touch()
        cluster.start_coordinator()
        cluster.start_worker("spare", env=MOCK).wait_for("connected to")
        cluster.submit(*SHAPE, "--device", B70, "--budget", "2")
        run("releases", "--state", self.folder / "state")

    @functools.cached_property
    def vllm(self):
        return StandIn(self.folder, self.cluster.database)

    def place(self, command, uses):
        if uses["coordinator"] == "obeyed":
            return {"coordinator": self.cluster.endpoint, "key": self.cluster.keys / "operator.key"}
        if uses["db"] == "obeyed":
            own = command == "coordinator"
            return {"db": self.postgres.new_database() if own else self.cluster.database}
        return {"state": self.folder / "state"} if uses["state"] == "obeyed" else {}

    def marked(self, flag):
        paths = {"state": "state", "key": "key"}
        if flag in paths:
            return self.folder / MARK / paths[flag]
        return f"host={self.folder / MARK}" if flag == "db" else MARK

    def stored_mark(self, output):
        """Whether the campaign or the release that a command names is marked in the database."""
        named = re.search(r'"(campaign|release)": (\d+)', output)
        statement = named and f"SELECT t::text FROM {named[1]}s t WHERE id = {named[2]}"
        return named and MARK in str(query(self.cluster.database, statement))

    def call(self, command, flags, variables=None):
        """Gives the exit status, stdout and stderr. A daemon is stopped once it is ready."""
        if command == "worker" and flags.get("key") == self.cluster.keys / "operator.key":
            flags = {**flags, "key": self.cluster.keys / "worker.key"}
        line = [TUNEFLEET, command, "--json", *(f"--{k}={v}" for k, v in flags.items())]
        env = {**MOCK, "TUNEFLEET_LOCK_DIR": self.folder / "locks", **(variables or {})}
        # Or each `doctor` would compile a kernel for the CPU, which no flag affects.
        env |= without_opencl(self.folder)
        line += words_for(command, self.folder)
        if command == "prove":
            line += [*self.vllm.flags(), "--arms", "triton-tuned", "--release", self.vllm.release]
            env |= self.vllm.variables()
        process = self.cluster.spawn("call", line, env=env, cwd=self.folder)
        if ready := DAEMON_READY.get(command):
            said = re.compile(f"{ready}|{MARK}").search
            wait_until(lambda: process.poll() is not None or said(process.log + process.output))
            process.send_signal(signal.SIGTERM)
        return process.wait(120), process.output, process.log


def faults_of(bench, command):
    uses = promises(command)
    place = bench.place(command, uses)
    for flag in (flag for flag, use in uses.items() if use != "idle" and flag != "json"):
        others = {} if flag in ("state", "db") or uses[flag] == "refused" else place
        if command == "worker":
            others = place
        others = {name: value for name, value in others.items() if name != flag}
        value, variable = bench.marked(flag), "TUNEFLEET_" + flag.upper().replace("-", "_")
        for flags, variables in (({**others, flag: value}, {}), (others, {variable: value})):
            status, output, log = bench.call(command, flags, variables)
            if uses[flag] == "refused":
                kept = status == 2 and "cannot obey" in log
            else:
                narrowed = output == "[]\n" or (status == 2 and "belongs to" in log)
                kept = MARK in output + log or bench.stored_mark(output)
                kept = kept or (flag in ("device", "channel") and narrowed)
            if not kept:
                yield f"{command} --{flag} is not {uses[flag]} ({variables}): {output}{log}"

    idle = {flag: bench.marked(flag) for flag, use in uses.items() if use == "idle"}
    idle.pop("json", None)
    status, output, log = bench.call(command, {**place, **idle})
    if status != 0 or (idle and MARK in output):
        yield f"{command} fails with {list(idle)}; does words_for know it? {output}{log}"
    elif uses["json"] == "obeyed" and not json.loads(output or "null"):
        yield f"{command} --json printed no result"


def test_every_command_keeps_what_its_help_says_of_each_common_flag(scratch, database, postgres):
    commands = re.findall(r"^  ([a-z-]+)  ", run("--help").stdout, re.MULTILINE)
    assert sorted(commands) == sorted(path.stem for path in (ROOT / "cli/commands").glob("*.c"))
    # Draining takes the worker away, and proving needs the release of a second card.
    commands.sort(key=lambda command: command in ("drain", "prove"))
    with Cluster(scratch, database) as cluster:
        bench = Bench(cluster, postgres)
        faults = [fault for command in commands for fault in faults_of(bench, command)]
    if faults:
        pytest.fail("\n".join(fault[:600] for fault in faults))


def test_a_release_is_not_rechecked_into_another_channel(database):
    Store(database).release(cell())
    flags = ["--channel", "staging", "--release", "1", "--db", database]
    assert 'channel "main"' in run("recheck", *flags, env=MOCK, status=2).stderr
