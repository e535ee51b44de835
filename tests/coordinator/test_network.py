"""Strangers cost a coordinator little, and a worker outlasts whatever answers in its place."""

import contextlib
import json
import os
import re
import resource
import socket
import subprocess
from pathlib import Path

import pytest
import zmq
from cluster import Cluster
from harness import MOCK, free_port, run, wait_until
from mock.coordinator import VERSION, envelope_class

CURVE_GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"CURVE".ljust(52, b"\0")


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def cluster(scratch, database, port):
    with Cluster(scratch, database, f"tcp://127.0.0.1:{port}") as made:
        yield made


@pytest.fixture
def connect(port):
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(socket.create_connection(("127.0.0.1", port), 60))


def listening(cluster, **more):
    coordinator = cluster.start_coordinator(**more)
    coordinator.wait_for("listening on")
    return coordinator


def read_to_the_end(connection):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while piece := connection.recv(4096):
            received += piece
    return received


def peak_mib(process):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) >> 10
    )


def with_hosts(scratch, hosts):
    """The prefix for a command that sees this /etc/hosts."""
    (scratch / "hosts").write_text(hosts)
    mount = f'mount --bind {scratch}/hosts /etc/hosts && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", mount, "sh"]


def test_idle_strangers_neither_revoke_workers_nor_keep_them_out(cluster, connect):
    coordinator = listening(cluster, prefix=["prlimit", "--nofile=64:256"])
    assert resource.prlimit(coordinator.pid, resource.RLIMIT_NOFILE) == (256, 256)
    first = cluster.start_worker("first", env=MOCK)
    first.wait_for("connected to")
    idle = [connect() for _ in range(60)]
    cluster.start_worker("second", env=MOCK).wait_for("connected to")
    read_to_the_end(idle[0])
    idle += [connect() for _ in range(300)]
    read_to_the_end(idle[60])
    assert len(os.listdir(f"/proc/{coordinator.pid}/fd")) < 128
    assert first.poll() is None
    assert "revoked" not in coordinator.log


def test_a_lack_of_descriptors_revokes_no_key(cluster, port):
    coordinator = listening(cluster)
    key = json.loads((cluster.keys / "operator.key").read_text())
    body = {"id": 1, "operation": "no such", "arguments_json": "{}"}
    with zmq.Context.instance().socket(zmq.DEALER) as client:
        client.linger, client.rcvtimeo = 0, 60_000
        client.curve_serverkey = key["coordinator_key"].encode()
        client.curve_publickey = key["public_key"].encode()
        client.curve_secretkey = key["secret_key"].encode()
        client.connect(cluster.endpoint)

        def answer():
            client.send(envelope_class()(version=VERSION, request=body).SerializeToString())
            return envelope_class().FromString(client.recv()).WhichOneof("body")

        assert answer() == "reply"
        before = resource.prlimit(coordinator.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(coordinator.pid, resource.RLIMIT_NOFILE, (4, before[1]))
        # The list is read again after a second.
        assert not client.poll(1200)
        assert answer() == "reply"
        resource.prlimit(coordinator.pid, resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize(
    "opening",
    [b"\x06" + (31 << 20).to_bytes(8, "big"), b"\x01\xff" + bytes(255), b""],
    ids=["a large command", "frames without end", "zeros"],
)
def test_a_stranger_cannot_fill_memory(cluster, connect, opening):
    coordinator = listening(cluster)
    before = peak_mib(coordinator)
    for _ in range(8):
        stranger = connect()
        stranger.sendall(CURVE_GREETING + opening)
        with pytest.raises(ConnectionError):
            stranger.sendall(bytes(30 << 20))
    assert peak_mib(coordinator) - before < 16
    assert cluster.operate("workers") == []


def test_a_key_for_another_coordinator_is_named(cluster, scratch):
    coordinator = listening(cluster)
    run("keygen", "--keys", scratch / "others")
    flags = ["--coordinator", cluster.endpoint, "--key", scratch / "others" / "worker.key"]
    assert "not made for that coordinator" in run("worker", *flags, env=MOCK, status=1).stderr
    coordinator.wait_for("refused 127.0.0.1: no key, or one made for another")


@pytest.mark.parametrize(
    "reply",
    [b"", b"HTTP/1.1 503 Service Unavailable\r\n\r\n" + bytes(200), CURVE_GREETING + b"\4\3\2NO"],
    ids=["a hang-up", "a proxy's page", "a broken handshake"],
)
def test_a_new_worker_outlasts_what_holds_the_port_first(cluster, port, reply):
    with socket.create_server(("127.0.0.1", port)) as impostor:
        impostor.settimeout(60)
        worker = cluster.start_worker("host", env=MOCK)
        for _ in range(2 if reply else 12):
            with impostor.accept()[0] as connection:
                connection.sendall(reply)
                # The worker may have hung up already, on the reply's first bytes.
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_WR)
                assert b"host" not in read_to_the_end(connection), "a Hello went out in the clear"
    listening(cluster)
    worker.wait_for("connected to")


@pytest.mark.full
def test_a_worker_leaves_a_connection_that_stays_open_and_silent(cluster, port):
    with socket.create_server(("127.0.0.1", port)) as impostor:
        worker = cluster.start_worker("host", env=MOCK)
        connection, _ = impostor.accept()
    with connection:
        connection.sendall(b"SSH-2.0-OpenSSH\r\n")
        listening(cluster)
        worker.wait_for("connected to")


def test_a_star_listens_on_both_families(cluster, port):
    listening(cluster, listen=f"tcp://*:{port}")
    for host in ("127.0.0.1", "[::1]", "localhost"):
        cluster.endpoint = f"tcp://{host}:{port}"
        assert cluster.operate("workers") == []


def test_an_interface_or_a_star_may_stand_for_an_address(cluster, port):
    coordinator = listening(cluster, listen="tcp://lo:*")
    cluster.endpoint = re.search(r"listening on (tcp://127.0.0.1:\d+)", coordinator.log)[1]
    assert cluster.operate("workers") == []


@pytest.mark.full
@pytest.mark.parametrize(
    ("addresses", "listen"),
    [(["::1"], "[::1]"), (["::1", "127.0.0.1"], "[::1]"), (["::1", "127.0.0.1"], "127.0.0.1")],
)
def test_a_name_is_tried_in_both_families(cluster, scratch, port, addresses, listen):
    """Needs root."""
    listening(cluster, listen=f"tcp://{listen}:{port}")
    prefix = with_hosts(scratch, "".join(f"{address} head\n" for address in addresses))
    worker = cluster.start_worker("host", env=MOCK, endpoint=f"tcp://head:{port}", prefix=prefix)
    worker.wait_for("connected to")


def test_a_host_without_ipv6_still_listens_and_connects(cluster, scratch, port):
    (scratch / "no_ipv6.c").write_text(
        """#include <errno.h>
        #include <sys/socket.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int socket(int family, int type, int protocol) {
            errno = EAFNOSUPPORT;
            return family == AF_INET6 ? -1 : syscall(SYS_socket, family, type, protocol);
        }"""
    )
    subprocess.run(["cc", "-shared", "-fPIC", "no_ipv6.c"], cwd=scratch, check=True)
    options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    prefix = ["env", f"LD_PRELOAD={scratch}/a.out", f"ASAN_OPTIONS={options}"]
    worker = cluster.start_worker(
        "host", env=MOCK, endpoint=f"tcp://localhost:{port}", prefix=prefix
    )
    assert (
        f"tcp://0.0.0.0:{port}" in listening(cluster, listen=f"tcp://*:{port}", prefix=prefix).log
    )
    worker.wait_for("connected to")


@pytest.mark.parametrize(
    "make", [Path.touch, Path.mkdir, os.mkfifo, lambda p: p.symlink_to("gone")]
)
def test_listening_never_removes_what_is_not_a_socket(scratch, state, make):
    make(path := scratch / "precious")
    before = path.lstat()
    done = run("coordinator", "--state", state, "--listen", f"ipc://{path}", status=2)
    assert "is not a socket" in done.stderr
    assert path.lstat() == before


def test_a_socket_is_replaced_only_once_its_owner_has_gone(cluster, scratch):
    cluster.endpoint = f"ipc://{scratch}/socket"
    with socket.socket(socket.AF_UNIX) as owner:
        owner.bind(str(scratch / "socket"))
        owner.listen()
        owner.settimeout(60)
        coordinator = cluster.start_coordinator()
        owner.accept()[0].close()
        owner.accept()[0].close()
    coordinator.wait_for("listening on")
    assert cluster.operate("workers") == []
    coordinator.terminate()
    wait_until(lambda: not (scratch / "socket").exists())
