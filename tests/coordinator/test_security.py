"""Who may talk to a coordinator."""

import json
import socket
import stat

import pytest
import zmq
from harness import MOCK, free_endpoint, run, run_json, wait_until
from mock.coordinator import VERSION, envelope_class


@pytest.fixture
def keys(scratch):
    run("keygen", "--keys", scratch / "keys")
    return scratch / "keys"


@pytest.fixture
def guarded(keys, database, spawn):
    coordinator = spawn(
        "coordinator", "--db", database, "--keys", keys, "--listen", free_endpoint()
    )
    coordinator.endpoint = coordinator.args[-1]
    wait_until(lambda: ask(coordinator, "workers", keys / "operator.key").returncode == 0)
    return coordinator


def ask(coordinator, command, key, status=None):
    flags = ["--key", key] if key else []
    return run(*command.split(), "--coordinator", coordinator.endpoint, *flags, status=status)


def secrets(keys):
    return [json.loads(path.read_text())["secret_key"] for path in keys.glob("*.key")]


@pytest.fixture
def exchange(guarded, keys):
    """Sends bytes as an operator, and gives the envelope that answers."""
    key = json.loads((keys / "operator.key").read_text())
    with zmq.Context.instance().socket(zmq.DEALER) as client:
        client.linger, client.rcvtimeo = 0, 60_000
        client.curve_serverkey = key["coordinator_key"].encode()
        client.curve_publickey = key["public_key"].encode()
        client.curve_secretkey = key["secret_key"].encode()
        client.connect(guarded.endpoint)

        def send(frame):
            client.send(frame)
            return envelope_class().FromString(client.recv())

        yield send


def request(version=VERSION, operation="workers", arguments="{}"):
    body = {"id": 1, "operation": operation, "arguments_json": arguments}
    return envelope_class()(version=version, request=body).SerializeToString()


def test_keygen_makes_private_keys_and_never_replaces_one(keys):
    listed = run_json("keygen", "--keys", keys, "--worker", "rack2")
    roles = {key["name"]: key["role"] for key in listed}
    assert roles == {"worker": "worker", "operator": "operator", "rack2": "worker"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in keys.glob("*.key")} == {0o600}
    before = secrets(keys)
    assert "already" in run("keygen", "--keys", keys, "--worker", "rack2", status=2).stderr
    assert "letters" in run("keygen", "--keys", keys, "--worker", "../out", status=2).stderr
    assert secrets(keys) == before


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]"])
def test_a_coordinator_beyond_loopback_does_not_start_without_keys(host, state):
    done = run("coordinator", "--state", state, "--listen", f"tcp://{host}:7070", status=2)
    assert "keygen" in done.stderr


def test_strangers_are_refused_and_logged(guarded, keys, scratch):
    assert "--key" in ask(guarded, "workers", None, status=1).stderr
    guarded.wait_for("no key")

    run("keygen", "--keys", scratch / "others")
    stranger = json.loads((scratch / "others" / "operator.key").read_text())
    stranger["coordinator_key"] = json.loads((keys / "coordinator.key").read_text())["public_key"]
    (scratch / "stranger.key").write_text(json.dumps(stranger))
    assert "allow-list" in ask(guarded, "workers", scratch / "stranger.key", status=1).stderr
    guarded.wait_for("unknown key")

    assert "operator's key" in ask(guarded, "rollback 1", keys / "worker.key", status=1).stderr
    guarded.wait_for('refused worker: "rollback"')
    assert not any(secret in guarded.log for secret in secrets(keys))


def test_a_revoked_key_is_shut_out_of_its_open_connection(guarded, keys, exchange):
    assert exchange(request()).HasField("reply")
    run("keygen", "--keys", keys, "--revoke", "operator", "--operator", "successor")
    wait_until(lambda: "revoked" in exchange(request()).refusal.reason)
    ask(guarded, "workers", keys / "operator.key", status=1)
    ask(guarded, "workers", keys / "successor.key", status=0)


def test_bad_messages_are_answered_with_the_cause(exchange):
    assert "version mismatch: got 99" in exchange(request(version=99)).refusal.reason
    assert "malformed" in exchange(b"\xff\xff\xff").refusal.reason
    assert "malformed" in exchange(request(arguments="[1")).refusal.reason
    assert "no operation" in exchange(request(operation="no such")).reply.error
    assert exchange(request()).reply.answer == "[]"


def test_a_message_s_json_shares_one_limit_on_memory(exchange):
    def padded(count):
        return '{"a":[' + "{}," * count + "0]}"

    assert exchange(request(arguments=padded(100_000))).HasField("reply")
    assert "too many small values" in exchange(request(arguments=padded(10**6))).refusal.reason
    task = envelope_class()(version=VERSION, task={"configs_json": [padded(100_000)] * 10})
    for field in task.task.FindInitializationErrors():
        setattr(task.task, field, getattr(task.task, field))
    assert "too many small values" in exchange(task.SerializeToString()).refusal.reason


def test_a_cut_handshake_does_not_disturb_the_coordinator(guarded, keys):
    host, port = guarded.endpoint.removeprefix("tcp://").split(":")
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\n\r\n")
    ask(guarded, "workers", keys / "operator.key", status=0)


def test_a_campaign_runs_over_keys(guarded, keys, spawn, state):
    as_worker = ["--coordinator", guarded.endpoint, "--key", keys / "worker.key"]
    worker = spawn("worker", *as_worker, "--state", state, "--log-level", "debug", env=MOCK)
    tune = "tune --shape 512x512 --batch-sizes 16 --budget 4 --json"
    assert json.loads(ask(guarded, tune, keys / "operator.key", status=0).stdout)["state"] == "done"
    assert not any(secret in worker.log + guarded.log for secret in secrets(keys))
