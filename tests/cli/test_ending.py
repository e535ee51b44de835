"""`tune` ends with its verdict and the next command."""

import shlex

import pytest
from harness import MOCK, mock_script, run

MODEL = ["--model", "qwen3-8b-fp8", "--batch-sizes", "1,4,16,64,256,1024,4096", "--budget", 2]


@pytest.fixture
def tune(database, scratch):
    def campaign(stock, *flags):
        env = mock_script(simulated=False, stock={"factor": stock})
        del env["TUNEFLEET_SIMULATED_CARDS"]
        said = run("tune", *MODEL, "--db", database, "--out", scratch / "out", *flags, env=env)
        *_, verdict, commands = said.stdout.split("\n\n")
        return verdict, [shlex.split(line) for line in commands.splitlines() if line[0] == " "]

    return campaign


def test_a_gain_is_followed_by_how_to_install_serve_and_prove_it(tune):
    verdict, (install, serve, prove) = tune(3, "--", "--max-num-seqs", 32, "--api-key", "secret")
    assert verdict.startswith("qwen3-8b-fp8 at tp 1: serve with the tuned files")
    assert (install[1], install[-1]) == ("export", "--install")
    assert " ".join(serve) == "vllm serve MODEL --linear-backend triton --max-num-seqs 32"
    assert (prove[1], prove[-3:]) == ("prove", ["--", "--max-num-seqs", "32"])


def test_a_loss_is_followed_by_the_plugin_and_never_by_an_installation(tune):
    verdict, (command,) = tune(0.1)
    assert verdict.startswith("qwen3-8b-fp8 at tp 1: keep stock")
    assert (command[1], command[-1]) == ("tune", "--plugin")


def test_the_breakdown_is_shown_only_to_those_who_ask(database):
    slow = mock_script(trial_seconds=0.05)
    tiny = ["--shape", "128x128", "--batch-sizes", 1, "--budget", 2, "--db", database]
    assert "Where the time went" not in run("tune", *tiny, env=slow).stdout
    assert (
        "Where the time went" in run("follow", 1, "--breakdown", "--db", database, env=MOCK).stdout
    )
