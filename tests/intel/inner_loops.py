"""Prints how much of the block-FP8 GEMM's inner loop is DPAS, in our kernel and in oneDNN's."""

import contextlib
import json
import re
import subprocess
import tempfile
from pathlib import Path

from harness import environment
from intel.stack import B70, Stack, device
from native.protocol import NATIVE, Host, built_in

CELL = {"problem": {"N": 4096, "K": 4096}, "batch": 1024}


def ours(stack):
    command = [NATIVE, "build", "native-fp8-gemm", B70, "0", json.dumps(CELL)]
    table = subprocess.check_output(command, text=True, env=environment({"PATH": stack.path}))
    return re.search(r"\d+ of \d+, \S+%", table)[0]


def onednns(stack):
    env = stack.environment(stack.folder, **stack.with_onednn(stack.folder), ONEDNN_JIT_DUMP=1)
    # oneDNN writes its code to the current folder.
    with (
        contextlib.chdir(stack.folder),
        Host(stack.folder, device=device(), program=stack.native, env=env) as host,
    ):
        (vendor,) = host.measure(built_in("native-fp8-gemm"), *CELL.values(), [None], check=False)
    assert vendor["status"] == "ok", vendor
    code = max(stack.folder.glob("dnnl_dump_gpu_*gemm*"), key=lambda path: path.stat().st_size)
    return subprocess.check_output([NATIVE, "loop", code], text=True).strip()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Path(folder))
        print(f"tunefleet, default config  {ours(stack)}")
        print(f"oneDNN                     {onednns(stack)}")
