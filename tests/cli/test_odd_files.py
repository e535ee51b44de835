"""A FIFO in a folder stops no command, and JSON cannot take much more memory than its size."""

import os
import shutil

import pytest
from harness import ROOT, run, run_json

DENSE = "N=512,K=512,device_name=NVIDIA_H100,dtype=fp8_w8a8,block_shape=[128,128].json"


@pytest.mark.parametrize(
    ("command", "fifo", "cause"),
    [
        ("lint", DENSE, "holds no config file"),
        ("import", f"below/{DENSE}", "holds no config file"),
        ("shapes --model", "config.json", "config.json"),
        ("shapes --model", "refs/main", "config.json"),
        ("tune --shape 8x8 --kernel", "kernel.json", "kernel.json"),
    ],
)
def test_a_fifo_in_a_folder_is_passed_over(scratch, command, fifo, cause):
    path = scratch / "folder" / fifo
    path.parent.mkdir(parents=True)
    os.mkfifo(path)
    assert cause in run(*command.split(), scratch / "folder", status=2, timeout=60).stderr


def test_a_fifo_beside_a_model_or_keys_changes_nothing(scratch):
    shutil.copy(ROOT / "configs" / "models" / "deepseek-v3.json", scratch / "config.json")
    commands = [["shapes", "--model", scratch], ["keygen", "--keys", scratch / "keys"]]
    before = [run_json(*command) for command in commands]
    for name in ("hf_quant_config.json", "quantize_config.json", "keys/stray.allow"):
        os.mkfifo(scratch / name)
    assert [run_json(*command, timeout=60) for command in commands] == before


def test_a_pipe_that_the_user_names_is_read():
    config = (ROOT / "configs" / "models" / "deepseek-v3.json").read_text()
    assert "7168" in run("shapes", "--model", "/dev/stdin", input=config).stdout


@pytest.mark.parametrize("item", ["{}", "[]", '""', "0", '{"":{}}'])
def test_json_of_tiny_values_is_refused(scratch, item):
    count = (16_000_000 - 10) // (len(item) + 1)
    (scratch / "config.json").write_text('{"a":[' + f"{item}," * count + "0]}")
    assert "too many small values" in run("shapes", "--model", scratch, status=2).stderr
