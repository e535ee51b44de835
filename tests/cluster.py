"""A coordinator with keys, its workers and its operator, as real processes."""

import itertools
import json

from harness import TUNEFLEET, Background, assert_no_sanitizer_report, free_endpoint, run
from postgres import query


class Cluster:
    """`operator_prefix` goes before the operator's commands, as `prefix` does before a daemon's."""

    def __init__(self, folder, database, endpoint=None, operator_prefix=()):
        self.folder, self.database = folder, database
        self.endpoint = endpoint or free_endpoint()
        self.operator_prefix = operator_prefix
        self.keys = folder / "keys"
        self.processes = []
        self.serials = itertools.count()
        run("keygen", "--keys", self.keys)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        # A worker whose coordinator has gone waits for it, to deliver its last results.
        for process in sorted(reversed(self.processes), key=lambda p: "coordinator" in p.args):
            process.interrupt()
            process.wait_or_kill()
        for process in self.processes[-12:] if failure else ():
            print(f"--- {process.log_path.name}\n{process.log[-2000:]}")
        for process in self.processes:
            assert_no_sanitizer_report(process.log)

    def spawn(self, name, command, **more):
        stem = self.folder / f"{name}-{next(self.serials)}"
        self.processes.append(Background(command, stem, **more))
        return self.processes[-1]

    def logs(self, name):
        return "".join(p.log for p in self.processes if p.log_path.name.startswith(name))

    def start_coordinator(self, *flags, listen=None, prefix=()):
        settings = ["--listen", listen or self.endpoint, "--keys", self.keys, "--db", self.database]
        return self.spawn("coordinator", [*prefix, TUNEFLEET, "coordinator", *settings, *flags])

    def start_worker(self, host, *flags, env, endpoint=None, prefix=()):
        """A host has its own cache and card locks. The log lists what was acknowledged."""
        home = self.folder / host
        settings = ["--coordinator", endpoint or self.endpoint, "--key", self.keys / "worker.key"]
        settings += ["--host-name", host, "--state", home, "--log-level", "debug"]
        command = [*prefix, TUNEFLEET, "worker", *settings, *flags]
        return self.spawn("worker", command, env={**env, "TUNEFLEET_LOCK_DIR": home / "locks"})

    def start_operator(self, *args):
        key = ["--coordinator", self.endpoint, "--key", self.keys / "operator.key"]
        command = [*self.operator_prefix, TUNEFLEET, *args, *key, "--json"]
        return self.spawn("operator", command)

    def operate(self, *args):
        process = self.start_operator(*args)
        assert process.wait(600) == 0, process.log
        return json.loads(process.output)

    def submit(self, *flags):
        return self.operate("tune", "--detach", *flags)["campaign"]

    def sql(self, statement, *parameters):
        return query(self.database, statement, *parameters)

    def value(self, statement, *parameters):
        return self.sql(statement, *parameters)[0][0]
