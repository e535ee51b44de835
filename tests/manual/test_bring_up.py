"""docs/bring-up.md, with vLLM's own config loaders in the place of `vllm serve`."""

import re
from pathlib import Path

from harness import MOCK, VLLM, run, run_json
from manual.recipe import commands, page
from models.samples import save
from models.vllm_loaders import DENSE_FOLDER, MOE_FOLDER, Server

GUIDE = page("bring-up.md")
CARD = "Intel(R) Graphics [0xe223]"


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


def test_the_guide_leads_from_the_warning_to_loaded_files(state, scratch):
    package = scratch / "vllm"
    for folder in (DENSE_FOLDER, MOE_FOLDER):
        (package / folder).mkdir(parents=True)
    env = {"TUNEFLEET_STATE": state, "TUNEFLEET_VLLM": package}
    served, outputs = [], []
    for program, words in commands("bring-up.md"):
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
