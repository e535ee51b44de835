"""The recipes that need no server, on the mock runner, the test driver and the CPU."""

import json
import shutil
from pathlib import Path

from cards.fake_cards import driver_environment
from harness import MOCK, ROOT, TORCH_PYTHON, free_port, mock_script, run, run_json, wait_until
from manual.recipe import commands, page, with_flags

SMALL = ["--batch-sizes", "1,64"]


def test_a_b70s_first_hour(scratch):
    env = driver_environment(scratch) | {"TUNEFLEET_PYTHON": MOCK["TUNEFLEET_PYTHON"]}
    smaller = {"1024x1024": "128x128", "--budget 16": "--budget 2", "1,128": "1,2"}
    listed, checked, *tuned = (
        run(*words, env=env).stdout for _, words in commands("b70.md", smaller)
    )
    assert " xpu " in listed and "No check failed" in checked
    assert ["2 of 2 cells validated" in said for said in tuned] == [True, True]
    assert len(list(Path("first").glob("*=*.json"))) == 2


def test_a_cluster(spawn, database, monkeypatch):
    monkeypatch.delenv("TUNEFLEET_DB")
    address = f"127.0.0.1:{free_port()}"
    variables, said = {}, {}
    for program, words in commands("cluster.md", {"*:7070": address, "head:7070": address}):
        if program == "export":
            variables |= dict(word.split("=") for word in words)
        elif words[0] == "coordinator":
            spawn(*words, "--db", database).wait_for("listening")
        elif words[0] == "worker":
            worker = spawn(*words, "--host-name", "gpu07", env=MOCK)
            wait_until(lambda: run_json("workers", "--db", database))
        else:
            flags = {"tune": [*SMALL, "--budget", 4], "export": SMALL}.get(words[0], [])
            said[words[0]] = run(*words, *flags, env=variables).stdout
    assert "gpu07" in said["workers"] and "cells validated" in said["follow"]
    assert len(list(Path("configs").glob("*=*.json"))) >= 9
    assert worker.wait(120) == 0


def test_an_upgrade():
    def exported():
        return {path.name: path.read_text() for path in Path("configs").glob("*=*.json")}

    run("tune", "--shape", "512x512", *SMALL, "--budget", 12, "--out", "configs", env=MOCK)
    files = [exported()]
    winner = json.loads(*files[0].values())["1"]
    winner.pop("SPLIT_K", None)
    upgraded = mock_script(version="2", faults=[{"do": "slow", "factor": 3, "when": winner}])
    for _, words in commands("upgrade.md"):
        flags = {"recheck": ["--budget", 12], "tune": [*SMALL, "--budget", 2]}.get(words[0], [])
        done = run(*with_flags(words, *flags), env=upgraded, status=int("--fail-on" in words))
        if words[0] == "export":
            files.append(exported())
    assert files[0] == files[2] != files[1]
    assert "promote" in done.stdout and "rollback" in done.stdout


def test_your_own_kernel():
    fewer = {"--out configs": "--out configs --budget 2", "1,256": "1", "300": "30", "1,2 ": "2 "}
    for program, words in commands("own-kernel.md", fewer):
        if program == "cp":
            shutil.copytree(ROOT / words[1], words[2])
        elif program == "TRITON_INTERPRET=1":
            run(*words[1:], env={"TRITON_INTERPRET": 1, "TUNEFLEET_PYTHON": TORCH_PYTHON})
        else:
            done = run(*words, env={"TUNEFLEET_DEVICES": "cpu"})
    assert "LANES" in json.dumps(json.loads(done.stdout))
    assert len(list(Path("configs").glob("kernel=rmsnorm,*"))) == 2

    manifest, adapter, loader = (
        block.split("\n", 1)[1]
        for block in page("own-kernel.md").split("```")[1::2]
        if block[:2] != "sh"
    )
    assert manifest == Path("my-softmax/kernel.json").read_text()
    assert adapter in Path("my-softmax/adapter.py").read_text()
    names = {}
    exec(loader, names)
    (file,) = Path("configs").glob("kernel=softmax,*")
    assert names["tuned_config"](file, 5) == json.loads(file.read_text())["2"]
