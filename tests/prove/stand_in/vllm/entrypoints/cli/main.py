"""A `vllm serve` that replays real logs, and says how long each of its steps would take.

$STAND_IN maps an arm to {"step_ms", "fault", "compiles", "answer"}. What it was started with and
asked for is appended to $STAND_IN_EVENTS.
"""

import importlib.util
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from vllm.model_executor.layers.quantization.utils import fp8_utils

ARM = Path(os.environ["VLLM_CACHE_ROOT"]).parents[1].name
SCRIPT = json.loads(os.environ["STAND_IN"]).get(ARM, {})
FAULT = SCRIPT.get("fault")
LOGS = Path(os.environ["STAND_IN_LOGS"])
LOADED, MISSED, LORA_LOADED, COMPILED = (LOGS / "0.35-events.log").read_text().splitlines()
NAME = "N={},K={},device_name=NVIDIA_H100_80GB_HBM3,dtype=fp8_w8a8,block_shape=[128,128].json"
SHAPES = ((6144, 4096), (4096, 4096), (24576, 4096), (4096, 12288))
ENGINE_ERROR = "(EngineCore pid=811) ERROR 12-25 17:17:10 [core.py:1500] "


def record(event, **facts):
    with open(os.environ["STAND_IN_EVENTS"], "a") as events:
        events.write(json.dumps({"event": event, "arm": ARM, **facts}) + "\n")


def values(flag):
    words = sys.argv[sys.argv.index(flag) + 1 :] if flag in sys.argv else []
    return words[: next((at for at, word in enumerate(words) if word[0] == "-"), None)]


def replay(line, path):
    print(re.sub(r"/\S+\.json", lambda _: str(path), line))


def fail(exception):
    for line in ("EngineCore failed to start.", "Traceback (most recent call last):", exception):
        print(ENGINE_ERROR + line)
    print("(EngineCore pid=811) RuntimeError: and cleaning up failed too")
    print("(APIServer pid=674) RuntimeError: Engine core initialization failed. See root cause")
    os._exit(1)


def load_files():
    triton = values("--linear-backend") == ["triton"]
    print((LOGS / f"0.35-{'triton' if triton else 'stock'}-start.log").read_text(), end="")
    for shape in SHAPES if triton else ():
        path = fp8_utils.FOLDER / NAME.format(*shape)
        replay(LOADED if path.exists() else MISSED, path)
    if "--enable-lora" in sys.argv and (folder := os.environ.get("VLLM_TUNED_CONFIG_FOLDER")):
        for path in Path(folder).glob("NVIDIA_*.json"):
            replay(LORA_LOADED, path)


def load_plugin():
    found = importlib.util.find_spec("tunefleet_plugin")
    if not found or os.environ.get("TUNEFLEET_PLUGIN") == "off":
        return
    tables = importlib.import_module("tunefleet_plugin.table").read_all(Path(found.origin).parent)
    marks = ", ".join(f"2 of a shape (table {table.checksum[:8]})" for table in tables)
    said = "stands aside: torch differs" if FAULT == "aside" else f"took over 8 layers: {marks}"
    print(f"(EngineCore pid=811) INFO 12-25 17:17:10 [serving.py:106] tunefleet plugin {said}")


class Handler(BaseHTTPRequestHandler):
    requests = 0

    def answer(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        adapters = [word.split("=")[0] for word in values("--lora-modules")]
        names = values("--served-model-name") + adapters
        self.answer(json.dumps({"data": [{"id": name} for name in names]}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt, tokens = request["prompt"], request["max_tokens"]
        record("request", model=request["model"], prompt=prompt, tokens=tokens)
        Handler.requests += 1
        if FAULT == "refuses":
            return self.answer('{"message": "maximum context length is 16 tokens"}', 400)
        if FAULT == "dies" and Handler.requests > 2:
            fail("torch.AcceleratorError: CUDA error: an illegal memory access was encountered")
        if FAULT == "hangs" and Handler.requests > 2:
            print("(EngineCore pid=811) INFO 12-25 17:19:40 [shm.py:1] waiting for a worker")
            threading.Event().wait()
        text = (
            SCRIPT.get("answer", "Paris") if isinstance(prompt, str) else SCRIPT.get("step_ms", 5)
        )
        if Handler.requests in SCRIPT.get("compiles", ()):
            print(COMPILED)
            text = 500
        chunks = [{"choices": [{"text": f"{text} "}]}] * tokens
        chunks.append({"usage": {"completion_tokens": tokens}})
        return self.answer("".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks))


def serve():
    # As vLLM's engine may, this one outlives its front end.
    engine = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"])
    folder = Path(sys.argv[2])
    record(
        "start",
        pids=[os.getpid(), engine.pid],
        words=sys.argv[1:],
        model=sorted(path.name for path in folder.iterdir()),
        dense={path.name: path.read_text() for path in fp8_utils.FOLDER.glob("*.json")},
        variables={k: v for k, v in os.environ.items() if k.startswith(("VLLM_", "TRITON_"))},
    )
    load_files()
    load_plugin()
    if FAULT == "fails":
        fail("ValueError: Unsupported attention backend")
    if FAULT == "cannot share" and any("--kv-cache-memory" in word for word in sys.argv):
        fail("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 96.00 MiB")
    if FAULT == "never starts":
        threading.Event().wait()
    ThreadingHTTPServer.request_queue_size = 64
    ThreadingHTTPServer(("127.0.0.1", int(*values("--port"))), Handler).serve_forever()


serve()
