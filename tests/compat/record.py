"""Records this version's stored data, messages and JSON output in tests/compat/VERSION.

Run once for each release, after `make test`: PYTHONPATH=tests python tests/compat/record.py
"""

import gzip
import json
import os
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import zmq
from google.protobuf.json_format import MessageToDict
from harness import MOCK, ROOT, TUNEFLEET, Background, mock_script, run, run_json
from mock.coordinator import envelope_class
from postgres import PROGRAMS, Postgres

EXAMPLES = ROOT / "examples" / "kernels"
SMALL = ["--batch-sizes", "1,64", "--budget", "4"]
IMPORTED = "N=576,K=2048,device_name=Imported_GPU,dtype=fp8_w8a8,block_shape=[128,128].json"
TILES = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1}
UNFINISHED = ["tune", "--shape", "2048x512", "--batch-sizes", "1,64", "--compile-slots", "1"]
QUERIES = [
    ["releases"],
    ["status"],
    ["diff", "1", "2"],
    ["history", "--shape", "512x512", "--batch-sizes", "1", "--device", "Simulated card"],
    ["shapes", "--model", "deepseek-v3", "--tp", "16"],
]


def relay(front, back, sender, messages, stop):
    """Stands between one client at a time and the coordinator, and keeps what passes."""
    context = zmq.Context.instance()
    with context.socket(zmq.ROUTER) as outer, context.socket(zmq.DEALER) as inner:
        outer.linger = inner.linger = 0
        outer.bind(front)
        inner.connect(back)
        while not stop.is_set():
            for ready in zmq.select([outer, inner], [], [], 0.1)[0]:
                if ready is outer:
                    peer, frame = outer.recv_multipart()
                    inner.send(frame)
                else:
                    frame = inner.recv()
                    outer.send_multipart([peer, frame])
                decoded = MessageToDict(envelope_class().FromString(frame))
                source = sender if ready is outer else "coordinator"
                messages.append({"from": source, "bytes": frame.hex(), "decoded": decoded})


def record_cluster(database, folder):
    messages, stop, back = [], threading.Event(), f"ipc://{folder}/coordinator"
    for sender in ("worker", "operator"):
        arguments = (f"ipc://{folder}/{sender}", back, sender, messages, stop)
        threading.Thread(target=relay, args=arguments).start()
    coordinator = Background(
        [TUNEFLEET, "coordinator", "--db", database, "--listen", back], folder / "coordinator"
    )
    flags = [
        "--coordinator",
        f"ipc://{folder}/worker",
        "--allow-kernel-code",
        "--host-name",
        "host",
    ]
    worker = Background([TUNEFLEET, "worker", *flags], folder / "worker", env=MOCK)
    as_operator = ["--coordinator", f"ipc://{folder}/operator"]
    try:
        run("tune", "--kernel", EXAMPLES / "softmax", *SMALL, *as_operator)
        for command in ("workers", "releases", "rollback 2", "cancel 99"):
            run(*command.split(), *as_operator, status=None)
    finally:
        for daemon in (worker, coordinator):
            daemon.terminate()
            daemon.wait()
        stop.set()
    return messages


def fill(database, folder):
    db = ["--db", database]
    run("tune", "--shape", "512x512", *SMALL, *db, env=MOCK)
    run("tune", "--moe-shape", "E=8,N=256,hidden=512,top_k=2", *SMALL, *db, env=MOCK)
    run("tune", "--kernel", EXAMPLES / "rmsnorm", "--devices", "cpu", *SMALL, *db)
    (folder / IMPORTED).write_text(json.dumps({"1": {**TILES, "num_warps": 4, "num_stages": 3}}))
    run("import", folder / IMPORTED, *db)
    slow = mock_script(compile_seconds=1)
    unfinished = Background([TUNEFLEET, *UNFINISHED, *db], folder / "unfinished", env=slow)
    unfinished.wait_for(", best ")
    unfinished.send_signal(signal.SIGINT)
    unfinished.wait()


def exports(database, folder):
    found = {}
    for number in (release["release"] for release in run_json("releases", "--db", database)):
        out = folder / f"release{number}"
        run("export", "--release", number, "--out", out, "--db", database)
        found[number] = {path.name: path.read_text() for path in out.glob("*=*.json")}
    return found


def main():
    target = Path(__file__).parent / run("--version").stdout.split()[1]
    target.mkdir()
    server = Postgres()
    with tempfile.TemporaryDirectory() as name:
        folder, database = Path(name), server.new_database()
        os.environ["TUNEFLEET_STATE"] = str(folder / "state")
        try:
            fill(database, folder)
            recorded = {
                "messages": record_cluster(database, folder),
                "exports": exports(database, folder),
                "answers": [[query, run_json(*query, "--db", database)] for query in QUERIES],
                "unfinished": UNFINISHED,
            }
            dump = subprocess.check_output([PROGRAMS / "pg_dump", "--no-owner", database])
        finally:
            server.remove()
    (target / "database.sql.gz").write_bytes(gzip.compress(dump))
    (target / "recorded.json.gz").write_bytes(gzip.compress(json.dumps(recorded).encode()))


if __name__ == "__main__":
    main()
