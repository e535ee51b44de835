"""docs/faster-server.md, on the mock runner and the stand-in for `vllm serve`."""

import json
import os
import signal
import sys
from pathlib import Path

from harness import MOCK, VLLM_PYTHON, free_port, run, wait_until
from manual.recipe import commands, with_flags
from prove.serving import StandIn

CARD = {"race": {"triton-fp8-gemm": {"time": 0.7}}, "simulated": False, "stock": {"factor": 0.5}}


def serve(vllm, spawn, words):
    """Leaves the log of a server that has started."""
    env = vllm.variables() | {"PYTHONPATH": vllm.site, "VLLM_CACHE_ROOT": "/mine/cache/vllm"}
    main = ["-u", "-m", "vllm.entrypoints.cli.main"]
    server = spawn(*main, *words[:-3], "--port", free_port(), program=sys.executable, env=env)
    wait_until(lambda: "tunefleet plugin" in server.output or server.poll() is not None)
    os.killpg(server.pid, signal.SIGKILL)
    Path(words[-2]).write_text(server.output)


def test_the_recipe_leads_from_a_model_to_a_server_that_runs_the_plugin(scratch, database, spawn):
    vllm = StandIn(scratch, database)
    # Without this it counts as a checkout, and the plugin would go into the tests' own Python.
    (vllm.site / "vllm-0.35.0.dist-info").mkdir()
    Path("traffic.log").write_text("| 1 | 1 | 0 | FULL | 900 |\n")
    mock = {"TRITON_INTERPRET": 1, "TUNEFLEET_PYTHON": MOCK["TUNEFLEET_PYTHON"]}
    mock |= {"MOCK_RUNNER": json.dumps(CARD)}
    real = {"TUNEFLEET_PYTHON": VLLM_PYTHON, "TUNEFLEET_VLLM": vllm.package}
    said = {}
    for program, words in commands("faster-server.md", {"/models/Qwen3-8B-FP8": vllm.model}):
        if program == "vllm":
            serve(vllm, spawn, words)
            continue
        flags, env = {
            "tune": (["--batch-sizes", 1, "--budget", 2], mock),
            "prove": (
                ["--batch-sizes", 1, *vllm.flags()[len(vllm.target) :]],
                real | vllm.variables(release={"step_ms": 4}),
            ),
            "export": (["--batch-sizes", 1], real),
        }.get(words[0], ([], mock))
        said.setdefault(words[0], []).append(run(*with_flags(words, *flags), env=env).stdout)
    plugin, lora, _ = said["tune"]
    assert "serve with the plugin" in plugin
    assert plugin.splitlines()[-1].startswith("    tunefleet prove --model ")
    assert plugin.endswith(" -- --max-num-seqs 32\n")
    assert "faster" in said["prove"][0]
    assert "4 files, 0 errors, 0 warnings, 4 loaded" in said["lint"][0]
    assert "VLLM_TUNED_CONFIG_FOLDER=" in lora
