"""A worker of 0.1.0, played over the real protocol, with today's coordinator."""

import json

import pytest
import zmq
from harness import ROOT
from mock.coordinator import envelope_class

RELEASED = json.loads((ROOT / "common/kernel/released/vllm-fp8-gemm.json").read_text())
CARD = {"uuid": "0", "backend": "cpu", "name": "Old card", "model": "Old card"}
ENVIRONMENT = {"kernel": RELEASED["name"], "backend": "cpu", "source_hash": "same"}
ENVIRONMENT |= {"device_model": "Old card", "device_name": "Old card"}
DEFAULT = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 32}
DEFAULT |= {"num_warps": 4, "num_stages": 3}
TUNE = ("tune", "--shape=512x512", "--batch-sizes=1", "--search=exhaustive")
TUNE += ("--space=BLOCK_SIZE_M=16,32,64",)
TUNE += tuple(f"--space={name}={value}" for name, value in list(DEFAULT.items())[1:])


class Worker:
    """`times` has the microseconds of each BLOCK_SIZE_M."""

    def __init__(self, socket, times, checks=None):
        self.socket, self.times, self.checks = socket, times, checks
        hello = {"worker": f"w{checks}", "host": "old", "compile_slots": 1, "cards": [CARD]}
        self.send(hello={**hello, "checks": checks})

    def send(self, **body):
        self.socket.send(envelope_class()(version=1, **body).SerializeToString())

    def offer(self, survey):
        assert self.checks or survey.kernel_hash == RELEASED["hash"]
        plan = {"specialisation": "", "binaries": 1, "default_json": json.dumps(DEFAULT)}
        offer = {"job": survey.job, "card": "0", "plans": [plan] * len(survey.cells)}
        self.send(offer={**offer, "environment_json": json.dumps(ENVIRONMENT)})

    def trial(self, task, order):
        if not order.HasField("config"):
            return {"status": "unsupported"}
        time = self.times[json.loads(task.configs_json[order.config])["BLOCK_SIZE_M"]]
        return {"status": "ok", "samples_us": [time] * order.samples, "error": 1e-3} | (
            {"checks": self.checks, "reference": "built-in"} if self.checks else {}
        )

    def serve(self, command):
        while command.poll() is None:
            if not self.socket.poll(100):
                self.send(heartbeat={"cards": [{"uuid": "0", "state": "ready"}]})
                continue
            message = envelope_class().FromString(self.socket.recv())
            assert not message.HasField("refusal"), message
            if message.HasField("survey"):
                self.offer(message.survey)
            elif message.HasField("task"):
                trials = [self.trial(message.task, order) for order in message.task.orders]
                self.send(result={"task": message.task.id, "trials": trials})
        assert command.returncode == 0, command.log
        self.send(goodbye={})


@pytest.fixture
def serve(spawn, scratch, database):
    """Runs a command against a coordinator that has one such worker."""
    endpoint = f"ipc://{scratch}/socket"
    spawn("coordinator", "--db", database, "--listen", endpoint).wait_for("listening")
    with zmq.Context.instance().socket(zmq.DEALER) as socket:
        socket.linger = 0
        socket.connect(endpoint)

        def command(args, times, checks=None):
            Worker(socket, times, checks).serve(spawn(*args, "--coordinator", endpoint))

        yield command


def test_its_impossible_times_fail_their_trials(serve, sql):
    serve(TUNE, {16: 1e-5, 32: 1e300, 64: 10})
    failed = sql("""SELECT DISTINCT config->'BLOCK_SIZE_M', status, message LIKE '%%impossible%%'
                    FROM report_trials WHERE config IS NOT NULL AND status <> 'ok' ORDER BY 1""")
    assert failed == [(16, "crash", True), (32, "crash", True)]
    assert sql("SELECT config->'BLOCK_SIZE_M' FROM report_entries") == [(64,)]


def test_its_entries_are_marked_until_a_recheck(serve, sql, database):
    times = {16: 5, 32: 8, 64: 10}
    serve(TUNE, times)
    assert sql("SELECT checks, reference FROM decisions") == [(None, None)]
    serve(["recheck"], times, checks=31)
    assert sql("SELECT checks, reference FROM decisions WHERE job_id = 2") == [(31, "built-in")]
