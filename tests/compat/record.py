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
from compat.exports import exported
from google.protobuf.json_format import MessageToDict
from harness import MOCK, ROOT, TUNEFLEET, Background, mock_script, run, run_json
from mock.coordinator import envelope_class
from postgres import PROGRAMS, Postgres
from prove.serving import StandIn

EXAMPLES = ROOT / "examples" / "kernels"
SMALL = ["--batch-sizes", "1,64", "--budget", "4"]
IMPORTED = "N=576,K=2048,device_name=Imported_GPU,dtype=fp8_w8a8,block_shape=[128,128].json"
TILES = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1}
UNFINISHED = ["tune", "--shape", "2048x512", "--batch-sizes", "1,64", "--compile-slots", "1"]
QUERIES = [
    ["releases"],
    ["releases", "--log"],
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


def fill_with_a_real_cards_files(database, folder):
    """LoRA and Mamba files, the plugin's tables, a promotion and a proof."""
    db, race = ["--db", database], {"triton-fp8-gemm": {"time": 0.7}}
    card = mock_script(simulated=False, stock={"factor": 0.5}, race=race)
    del card["TUNEFLEET_SIMULATED_CARDS"]
    staged = [*SMALL, *db, "--channel", "staging"]
    run("tune", "--model", "qwen3-8b-fp8", "--lora-rank", 16, "--plugin", *staged, env=card)
    mamba = ["--kernel", "vllm-mamba-decode", "--shape", "64x64x128"]
    run("promote", run_json("tune", *mamba, *staged, env=card)["release"], "--to", "main", *db)
    vllm = StandIn(folder, database)
    arms = ["--arms", "stock,triton-tuned", "--release", vllm.release]
    run(*vllm.command(*arms), env=vllm.variables())


def exports(database, folder):
    numbers = [release["release"] for release in run_json("releases", "--db", database)]
    return {number: exported(number, folder, ["--db", database]) for number in numbers}


def main():
    target = Path(__file__).parent / run("--version").stdout.split()[1]
    target.mkdir()
    server = Postgres()
    with tempfile.TemporaryDirectory() as name:
        folder, database = Path(name), server.new_database()
        os.environ["TUNEFLEET_STATE"] = str(folder / "state")
        try:
            fill(database, folder)
            messages = record_cluster(database, folder)
            fill_with_a_real_cards_files(database, folder)
            recorded = {
                "messages": messages,
                "proofs": run_json("report", "--device", "H100", "--db", database)["proofs"],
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
