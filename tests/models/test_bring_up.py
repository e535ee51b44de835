"""What `tune` refuses before it starts, and the commands of docs/bring-up.md."""

import re
import shlex
from pathlib import Path

import pytest
from harness import MOCK, ROOT, VLLM, run, run_json
from models.samples import missed, moe_name, save
from models.vllm_loaders import DENSE_FOLDER, MOE_FOLDER, Server

GUIDE = (ROOT / "docs" / "bring-up.md").read_text()
CARD = "Intel(R) Graphics [0xe223]"


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--model nowhere", "Give the model's config.json"),
        ("--model qwen2.5-7b --tp 8 --quant fp8-block", "use --tp 1, 2, 4"),
        ("--model llama-3.1-8b", "give that checkpoint or --quant fp8-block"),
        ("--model gpt-oss-20b", "--quant none"),
        ("--model qwen3-30b-a3b-fp8 --tp 4", "add --ep, or use --tp 1, 2"),
        ("--model qwen3-8b-fp8 --kernel vllm-moe", "vllm-moe has nothing to tune"),
        ("--from-log -", "add the --model that was served"),
    ],
)
def test_tune_refuses_before_it_starts_anything(flags, advice, state):
    log = missed(moe_name())
    done = run("tune", *flags.split(), "--state", state, env=MOCK, input=log, status=2)
    assert advice in done.stderr
    assert not state.exists()


def test_quant_turns_a_refused_split_into_a_warning(database):
    flags = ["--model", "qwen3-30b-a3b-fp8", "--tp", 4, "--db", database]
    assert "would refuse" in run("export", *flags, "--out", "out", status=2).stderr
    done = run("export", *flags, "--quant", "fp8-block", "--out", "out", status=1)
    assert "warning: qwen3-30b-a3b-fp8 at tp 4: vLLM would refuse" in done.stderr


def serve(package):
    server = Server(package, CARD)
    tables = [server.dense(n, 2048, 128, 128) for n in (2560, 2048)]
    tables.append(server.moe(128, 384, "fp8_w8a8", 128, 128))
    save(server.log, "server.log")
    return tables


def import_for_real_card(env):
    """The mock's results never get a name that vLLM reads, so files stand in for a card's."""
    batches = run_json("shapes", "--shape", "1x1")["jobs"][0]["problems"][0]["batches"]
    entry = {"BLOCK_SIZE_M": 32, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 8}
    for name in re.findall(r"configs/(\S+)", Path("server.log").read_text()):
        save(dict.fromkeys(batches, entry), f"tuned/{name}")
    run("import", "tuned", env=env)
    return dict.fromkeys(batches, entry)


def test_the_guide_leads_from_the_warning_to_loaded_files(database, state, tmp_path):
    package = tmp_path / "vllm"
    for folder in (DENSE_FOLDER, MOE_FOLDER):
        (package / folder).mkdir(parents=True)
    env = {"TUNEFLEET_DB": database, "TUNEFLEET_STATE": state, "TUNEFLEET_VLLM": package}
    served, outputs = [], []
    for command in "".join(re.findall(r"```sh\n(.*?)```", GUIDE, flags=re.S)).splitlines():
        program, *words = shlex.split(command)
        if program == "vllm":
            served.append(serve(package))
        elif words[0] == "tune":
            mock = MOCK | {"TUNEFLEET_VLLM": VLLM, "TUNEFLEET_CHANNEL": "mock"}
            campaign = run_json(*words, "--budget", 4, "--batch-sizes", "1,64", env=env | mock)
            assert campaign["progress"]["cells_done"] == 6
            table = import_for_real_card(env)
        else:
            outputs.append(run(*words, env=env).stdout)
    assert served == [[None] * 3, [table] * 3]
    assert outputs[0] in GUIDE
    assert f"`{outputs[-1].splitlines()[-1]}`" in GUIDE
