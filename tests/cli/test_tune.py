"""`tune` in its embedded default, with the mock runner."""

import json
import os
import pty
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    MOCK,
    ROOT,
    TUNEFLEET,
    environment,
    mock_script,
    run,
    run_json,
    wait_until,
)

SMALL = ["--shape", "512x512", "--batch-sizes", "1,64", "--budget", "8"]
SLOW = mock_script(compile_seconds=0.3)
LONG = ["--shape", "512x512", "--batch-sizes", "1,64", "--budget", "24", "--compile-slots", "2"]


def processes_of(scratch):
    """Every descendant of a test inherits a variable that names its scratch folder."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            words = (folder / "cmdline").read_bytes()
            if bytes(scratch) in words + (folder / "environ").read_bytes() and words:
                found.append(words.replace(b"\0", b" ").decode())
        except OSError:
            continue
    return found


def config_files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*N=*.json")}


def test_tune_writes_files_and_a_repeat_reuses_the_work(state, scratch):
    command = ["tune", *SMALL, "--state", state, "--out", scratch / "out"]
    first = run(*command, env=MOCK)
    assert "2 of 2 cells validated" in first.stdout
    assert "\r" not in first.stderr and "\033" not in first.stderr
    files = config_files(scratch / "out")
    assert [list(json.loads(content)) for content in files.values()] == [["1", "64"]]
    assert (scratch / "out" / "tunefleet-manifest.json").exists()
    assert processes_of(scratch) == []

    again = run_json(*command, env=MOCK)
    assert (again["progress"]["cells_reused"], again["progress"]["trials"]) == (2, 0)
    assert (again["release"], again["changed"]) == (1, False)
    assert config_files(scratch / "out") == files


def test_models_that_share_shapes_are_tuned_once(database):
    models = ["--model", "llama-3.1-8b", "--model", "qwen3-8b", "--quant", "fp8-block"]
    done = run_json("tune", *models, *SMALL[2:], "--db", database, env=MOCK)
    # 6144x4096 and 4096x4096 are in both.
    assert done["progress"]["cells"] == done["progress"]["cells_done"] == 6 * 2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_tune_leaves_no_process_and_resumes(stop, spawn, state, scratch):
    command = ["tune", *LONG, "--state", state]
    tune = spawn(*command, env=SLOW)
    tune.wait_for("explore")
    os.killpg(tune.pid, stop)
    status = tune.wait(60)
    if stop == signal.SIGINT:
        assert status == 1 and "the same command resumes" in tune.log
        assert processes_of(scratch) == []
    wait_until(lambda: processes_of(scratch) == [])

    resumed = run(*command, "--json", env=MOCK)
    assert "Resuming campaign 1" in resumed.stderr
    assert json.loads(resumed.stdout)["state"] == "done"


def test_two_commands_share_one_state(spawn, state, scratch):
    both = [
        spawn("tune", "--shape", shape, *SMALL[2:], "--state", state, env=SLOW)
        for shape in ("512x512", "1024x512")
    ]
    assert [tune.wait(300) for tune in both] == [0, 0]
    run("export", "--state", state, "--out", scratch / "out")
    assert len(config_files(scratch / "out")) == 2
    assert processes_of(scratch) == []


def test_a_detached_campaign_can_be_followed(state, scratch):
    flags = ["--state", state, "--out", scratch / "out", "--detach"]
    started = run_json("tune", *SMALL, *flags, env=SLOW)
    assert run_json("follow", started["campaign"], "--state", state)["state"] == "done"
    assert len(config_files(scratch / "out")) == 1
    assert '"state": "done"' in Path(started["log"]).read_text()
    wait_until(lambda: processes_of(scratch) == [])


def test_a_terminal_gets_one_live_line(database):
    ours, theirs = pty.openpty()
    command = [TUNEFLEET, "tune", *SMALL, "--db", database]
    with subprocess.Popen(command, stderr=theirs, stdout=theirs, env=environment(SLOW)) as tune:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while True:
                shown += terminal.read(4096)
    assert tune.returncode == 0
    assert b"\r[" in shown and b"/2 cells" in shown


def test_an_ordinary_user_tunes_too(scratch):
    """Copies, because that user may not enter the checkout."""
    home = scratch / "home"
    shutil.copytree(TUNEFLEET.parent / "share", home / "share")
    shutil.copy(TUNEFLEET, home)
    shutil.copy(ROOT / "tests" / "mock" / "runner.py", home)
    home.chmod(0o777)
    changes = {**MOCK, "HOME": home, "XDG_STATE_HOME": "", "TUNEFLEET_PYTHON": home / "runner.py"}
    subprocess.run(
        [home / "tunefleet", "tune", *SMALL, "--out", "out"],
        user="daemon" if os.geteuid() == 0 else None,
        cwd=home,
        env=environment({**changes, "PATH": "/usr/bin:/bin"}),
        check=True,
    )
    assert len(config_files(home / "out")) == 1
    assert (home / ".local" / "state" / "tunefleet").is_dir()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "say what to tune"),
        (["--model", "nowhere/config.json"], "nowhere/config.json"),
        (["--model", "broken.json"], "broken.json"),
        (["--model", "deepseek-v3", "--tp", "7"], "heads"),
        (["--model", "llama-3.1-8b"], "--quant fp8-block"),
        ([*SMALL, "--out", "broken.json/out"], "--out"),
        ([*SMALL, "--vllm", "nowhere"], "vLLM"),
        ([*SMALL, "--space", "COLOUR=1,2"], "COLOUR"),
        ([*SMALL, "--budget", "many"], "--budget"),
        ([*SMALL, "--kernel", "no-such-kernel"], "no-such-kernel"),
    ],
)
def test_bad_input_exits_2_before_any_compile(flags, cause, state, scratch):
    (scratch / "broken.json").write_text('{"hidden_size": 40')
    script = mock_script(log=str(scratch / "requests"))
    done = run("tune", *flags, "--state", state, env=script, cwd=scratch, status=2)
    assert cause in done.stderr
    requests = scratch / "requests"
    assert not requests.exists() or '"op": "compile"' not in requests.read_text()
    assert processes_of(scratch) == []
