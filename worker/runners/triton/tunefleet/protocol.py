"""JSON lines over stdin and stdout. Imports nothing heavy until `open` names the device."""

import importlib.util
import json
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path

from .failure import Failure, Json, Unsupported, describe

Operations = Mapping[str, Callable[[Json], Json]]


def _keep_bytecode(cache: Path) -> None:
    """Many images ship no bytecode and write none, so that each start compiles torch's source."""
    spec = importlib.util.find_spec("triton")
    if spec and spec.cached and not os.path.exists(spec.cached) and not sys.pycache_prefix:
        sys.pycache_prefix, sys.dont_write_bytecode = str(cache / "bytecode"), False


class Channel:
    def __init__(self) -> None:
        # Libraries print from C as well, so the descriptor itself is redirected.
        self._answers = os.fdopen(os.dup(1), "w", encoding="ascii")
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._operations: Operations = {}

    def send(self, message: Json) -> None:
        self._answers.write(json.dumps(message, allow_nan=False, separators=(",", ":")) + "\n")
        self._answers.flush()

    def serve(self, role: str) -> None:
        try:
            for line in sys.stdin.buffer:
                self.send(self._answer(role, line))
        except (BrokenPipeError, KeyboardInterrupt):
            return

    def _answer(self, role: str, line: bytes) -> Json:
        try:
            request = json.loads(line)
            if request["op"] == "open":
                self._operations = self._open(role, request)
                return {"status": "ok"}
            if request["op"] not in self._operations:
                state = f"a {role} process" if self._operations else "a process that is not open"
                raise Unsupported(f"{state} has no operation {request['op']!r}")
            return {"status": "ok", **self._operations[request["op"]](request)}
        except Failure as failure:
            return failure.answer()
        except Exception as error:
            traceback.print_exc()
            return Failure("crash", describe(error)).answer()

    def _open(self, role: str, request: Json) -> Operations:
        cache = Path(request.get("cache") or tempfile.mkdtemp(prefix="tunefleet-"))
        _keep_bytecode(cache)
        os.environ["TRITON_CACHE_DIR"] = str(cache / "triton")
        os.environ["TRITON_INTERPRET"] = "1" if request["device"]["backend"] == "cpu" else "0"
        # With it, vLLM's loader would pass the user's own files off as the shipped ones.
        os.environ.pop("VLLM_TUNED_CONFIG_FOLDER", None)
        if request.get("plugin"):
            # Ahead of any copy that `export --install` has put into this Python.
            sys.path.insert(0, request["plugin"])
        try:
            if role == "compile":
                from .compiler import Compiler

                return Compiler(request["device"]["backend"], cache).operations()
            from .session import Session

            return Session(request, self.send).operations()
        except ImportError as error:
            raise Unsupported(
                f"{sys.executable} cannot import what the Triton runner needs ({error}); "
                "give --python the interpreter that runs vLLM, or one with torch and triton"
            ) from error
