"""What scripts rely on in every command, and the mistakes that people make at the prompt."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import MOCK, TUNEFLEET, free_endpoint, run, run_json

TINY = ["--shape", "128x128", "--batch-sizes", "1", "--budget", "1"]
COMMON = ["--state", "--db", "--coordinator", "--key", "--device", "--channel", "--json", "--help"]


def test_every_command_takes_the_common_flags():
    commands = re.findall(r"^  ([a-z]+)  ", run("--help").stdout, re.MULTILINE)
    assert {"tune", "shapes", "doctor", "keygen"} <= set(commands)
    for command in commands:
        flags = re.findall(r"^  (--[a-z-]+)", run(command, "--help").stdout, re.MULTILINE)
        assert set(COMMON) <= set(flags), command


def test_help_leads_with_the_three_commands_that_most_people_need():
    first_group = run("--help").stdout.split("\n\n")[2]
    assert re.findall(r"^  (\w+)", first_group, re.MULTILINE) == ["tune", "prove", "export"]


def test_common_flags_may_come_before_the_command(database):
    assert run("--db", database, "--json", "--channel=x", "releases").stdout == "[]\n"
    assert run("help", "diff").stdout == run("diff", "-h").stdout


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("relases", "did you mean releases?"),
        ("--model qwen3-8b shapes", "own flags go after it"),
        ("shapes qwen3-8b", "for example: tunefleet shapes --model"),
        ("shapes --tensor-parallel-size=2", "did you mean --tp?"),
        ("shapes --model qwen3-8b --tp 1,2", "repeat the flag"),
        ("shapes --model qwen3-8b --quant fp8-block --model glm-4.5 --quant none", "every model"),
        ("keygen --keys . --revoke nobody", "no allowed key named nobody"),
        ("tune --shape 128x128 --device 0", "--devices chooses cards"),
        ("tune --shape 128x128 --python .", "give its bin/python"),
        ("tune --shape 512x512 --space BLOCK_SIZE_K=256", "leaves no config of vllm-fp8-gemm"),
    ],
)
def test_a_mistake_gets_advice_on_stderr_alone(words, advice, state, scratch):
    done = run(*words.split(), "--json", "--state", state, env=MOCK, cwd=scratch, status=2)
    assert advice in done.stderr
    assert done.stdout == ""


def test_repeated_batch_sizes_add_up():
    shapes = run_json("shapes", "--shape", "128x128", "--batch-sizes", "16", "--batch-sizes", "1,4")
    assert shapes["jobs"][0]["problems"][0]["batches"] == [1, 4, 16]


def test_a_tilde_that_the_shell_left_means_home(scratch):
    run("keygen", "--keys=~/keys", env={"HOME": scratch}, cwd=scratch)
    assert (scratch / "keys").is_dir() and not (scratch / "~").exists()


def test_a_typed_flag_beats_the_variable_of_its_rival(database):
    cluster = {"TUNEFLEET_COORDINATOR": free_endpoint()}
    assert run_json("releases", "--db", database, env=cluster) == []
    history = ["history", *TINY[:2], "--csv", "--db", database]
    assert run(*history, env={"TUNEFLEET_JSON": 1}, status=1).stdout.startswith("kind,")


def test_flags_without_effect_are_named(database, scratch):
    flags = ["--tp", "4", "--key", "operator.key", "--db", database, "--out", scratch]
    said = run("export", *flags, status=1).stderr
    assert "--tp is ignored without --model" in said and "--key is ignored" in said


def test_a_wait_for_the_coordinator_is_announced(spawn):
    endpoint = free_endpoint()
    spawn("status", "--coordinator", endpoint).wait_for(
        f"Waiting for the coordinator at {endpoint}"
    )


def test_a_long_result_on_a_full_disk_is_a_failure():
    command = [TUNEFLEET, "shapes", "--model", "deepseek-v3", "--python", "false", "--json"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 1 and "cannot write the result" in done.stderr


def test_a_host_without_python_tunes_a_native_kernel(database, state, scratch):
    (scratch / "bin").mkdir()
    (scratch / "bin" / "ld").symlink_to(shutil.which("ld"))  # PoCL's linker
    flags = ["--kernel", "native-fp8-gemm", "--db", database, "--state", state]
    done = run_json("tune", *TINY, *flags, env={"PATH": scratch / "bin"})
    assert (done["state"], done["name"]) == ("done", "native-fp8-gemm 128x128")


@pytest.mark.parametrize("detach", [[], ["--detach"]])
def test_a_refusal_reaches_the_terminal_and_leaves_nothing_to_resume(detach, database, state):
    place = ["--db", database, "--state", state]
    done = run("tune", *TINY, *place, *detach, "--device", "b70", env=MOCK, status=2)
    assert "its card is Simulated card, not b70" in done.stderr and done.stdout == ""
    assert [campaign["state"] for campaign in run_json("status", *place)] == ["cancelled"]


def test_one_line_gives_a_models_flags_and_its_whole_export_passes_lint(database, state, scratch):
    model = ["--model", "qwen3-30b-a3b-fp8", "--tp", "1", "--tp", "2", *TINY[2:]]
    place = ["--db", database, "--state", state, "--out", scratch / "out"]
    done = run("tune", *model, *place, "--json", env=MOCK)
    assert [line for line in done.stderr.splitlines() if "vLLM" in line] == [
        "qwen3-30b-a3b-fp8 at tp 1, 2: vLLM reaches the Triton kernels of all layers with "
        "--linear-backend triton --moe-backend triton"
    ]
    assert json.loads(done.stdout)["name"] == "qwen3-30b-a3b-fp8 tp1 tp2"
    linted = run_json("lint", *(scratch / "out").glob("*.json"))
    assert (len(linted["files"]), linted["errors"]) == (6, 0)
