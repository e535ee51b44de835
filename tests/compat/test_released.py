"""What each released version stored, sent and printed still works. record.py made the files."""

import gzip
import json
import re
import subprocess
from pathlib import Path

import pytest
import zmq
from compat.exports import exported
from google.protobuf.json_format import MessageToDict
from harness import MOCK, TORCH_PYTHON, run_json
from mock.coordinator import Coordinator, envelope_class
from postgres import PROGRAMS

pytestmark = pytest.mark.unmigrated

VERSIONS = sorted(path.parent for path in Path(__file__).parent.glob("*/database.sql.gz"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def version(request):
    return request.param


@pytest.fixture
def recorded(version):
    return json.loads(gzip.decompress((version / "recorded.json.gz").read_bytes()))


@pytest.fixture
def restored(version, database):
    dump = gzip.decompress((version / "database.sql.gz").read_bytes())
    # A psql from before 2025 does not know these guards.
    dump = re.sub(rb"(?m)^\\(un)?restrict .*$", b"", dump)
    subprocess.run([PROGRAMS / "psql", "-qXv", "ON_ERROR_STOP=1", database], input=dump, check=True)
    return ["--db", database]


def assert_holds(now, then, place="the answer"):
    """Equal, except that objects may have gained keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{place} lost {key}"
            assert_holds(now[key], value, f"{place}.{key}")
    elif isinstance(then, list):
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    else:
        assert now == then, place


def frames(recorded, kind):
    return [
        bytes.fromhex(each["bytes"]) for each in recorded["messages"] if kind in each["decoded"]
    ]


def stored_kernel(name, sql, scratch):
    ((files,),) = sql("SELECT files FROM kernels WHERE name = %s", name)
    (scratch / name).mkdir()
    for file, text in files.items():
        (scratch / name / file).write_text(text)
    return ["--kernel", scratch / name, "--batch-sizes", "2", "--budget", "1"]


def test_every_release_exports_the_same_bytes(recorded, restored, scratch):
    assert len(recorded["exports"]) >= 5
    for number, files in recorded["exports"].items():
        assert exported(number, scratch, restored) == files


@pytest.mark.parametrize("version", VERSIONS[1:], ids=lambda folder: folder.name)
def test_what_came_after_the_first_release_is_recorded_too(recorded, restored):
    names = " ".join(name for files in recorded["exports"].values() for name in files)
    for kind in ("_SHRINK.json", "_EXPAND_", "headdim=", "tunefleet_plugin/choices=fp8"):
        assert kind in names
    assert recorded["proofs"]
    assert_holds(run_json("report", "--device", "H100", *restored)["proofs"], recorded["proofs"])


def test_commands_give_the_same_json(recorded, restored):
    for query, answer in recorded["answers"]:
        assert_holds(run_json(*query, *restored), answer, " ".join(query))


def test_an_interrupted_campaign_can_be_finished(recorded, restored):
    assert run_json(*recorded["unfinished"], *restored, env=MOCK)["state"] == "done"


def test_a_native_kernel_still_tunes(restored, sql, scratch):
    kernel = stored_kernel("rmsnorm", sql, scratch)
    assert run_json("tune", *kernel, "--devices", "cpu", *restored)["state"] == "done"


@pytest.mark.full
def test_a_triton_kernel_still_tunes(restored, sql, scratch):
    flags = [*stored_kernel("softmax", sql, scratch), "--python", TORCH_PYTHON, "--devices", "cpu"]
    assert run_json("tune", *flags, *restored, env={"TRITON_INTERPRET": 1})["state"] == "done"


def test_messages_mean_what_they_meant(recorded):
    for message in recorded["messages"]:
        envelope = envelope_class().FromString(bytes.fromhex(message["bytes"]))
        assert MessageToDict(envelope) == message["decoded"]


def test_a_coordinator_serves_the_old_worker_and_operator(recorded, restored, spawn, scratch):
    endpoint = f"ipc://{scratch}/socket"
    spawn("coordinator", *restored, "--listen", endpoint).wait_for("listening")
    with zmq.Context.instance().socket(zmq.DEALER) as client:
        client.linger, client.rcvtimeo = 0, 60_000
        client.connect(endpoint)

        def ask(frame, kind):
            client.send(frame)
            while not (answer := envelope_class().FromString(client.recv())).HasField(kind):
                assert not answer.HasField("refusal"), answer
            return getattr(answer, kind)

        assert ask(frames(recorded, "hello")[0], "pulse").known
        assert ask(frames(recorded, "heartbeat")[0], "pulse").known
        client.send(frames(recorded, "offer")[0])
        assert ask(frames(recorded, "result")[0], "ack").stored
        for request, reply in zip(
            *(frames(recorded, k) for k in ("request", "reply")), strict=True
        ):
            then = envelope_class().FromString(reply).reply
            assert ask(request, "reply").error_kind == then.error_kind


def test_a_worker_serves_the_old_coordinator(recorded, spawn, scratch):
    coordinator = Coordinator(f"ipc://{scratch}/socket")
    spawn("worker", "--coordinator", coordinator.endpoint, "--allow-kernel-code", env=MOCK)
    uuid = coordinator.expect("hello").cards[0].uuid
    survey = envelope_class().FromString(frames(recorded, "survey")[0]).survey
    task = envelope_class().FromString(frames(recorded, "task")[-1]).task
    survey.card = task.card = uuid
    coordinator.pulse = {"jobs": [survey.job]}
    coordinator.send(survey=survey)
    assert not coordinator.expect("offer").refusal
    coordinator.send(task=task)
    trials = coordinator.result(task.id).trials
    assert len(trials) == len(task.orders) and trials[0].status == "ok"
    coordinator.close()
