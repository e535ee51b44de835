"""--from-log on logs as they really come."""

import gzip
import json
import subprocess
import textwrap
from pathlib import Path

import pytest
from harness import TUNEFLEET, run, run_json
from models.samples import (
    B70,
    ENCODINGS,
    dense,
    dense_name,
    experts,
    loaded,
    missed,
    moe_name,
    problems,
    save,
)
from models.vllm_loaders import Server

BLOCK = ",dtype=fp8_w8a8,block_shape=[128,128]"
NOISE = "INFO 11-03 09:14:50 [loader.py:88] Loading shards: 50%|█████     | 2/4\n"
LOG = NOISE + missed(dense_name()) * 2 + NOISE + missed(dense_name(22016))
SHAPES = [(576, 2048), (22016, 2048)]


def from_log(log, *flags):
    return run_json("shapes", "--from-log", save(log, "server.log"), *flags)


def each_line(change):
    return lambda log: "".join(change(line) + "\n" for line in log.splitlines())


def coloured(line):
    return f"\x1b[1;36m{line}\x1b[0m".replace("device_name", "\x1b[01;31m\x1b[Kdevice_name\x1b[m")


def docker(line):
    return json.dumps({"log": coloured(line) + "\n", "stream": "stderr"})


FORMS = ENCODINGS | {
    "colours": each_line(coloured),
    "syslog": each_line(lambda line: "Nov 3 h vllm[9]: " + coloured(line).replace("\x1b", "#033")),
    "json-lines": each_line(lambda line: json.dumps({"message": line}, ensure_ascii=False)),
    "escaped-slashes": each_line(lambda line: json.dumps({"m": line}).replace("/", "\\/")),
    "docker": each_line(docker),
    "json-in-json": each_line(lambda line: "2026-11-03T09:14:52Z stderr F " + docker(docker(line))),
    "carriage-returns": lambda log: log.replace("\n", "\r"),
    "one-line": lambda log: log.replace("\n", ""),
    "from-a-web-page": lambda log: log.replace(" ", "\xa0"),
    "latin-1": lambda log: b"caf\xe9 " + log.encode().replace(b"WARNING", b"\xe9\xff"),
    "truncated-by-logrotate": lambda log: "\0" * 5000 + log,
    "gzip": lambda log: gzip.compress(log[:300].encode()) + gzip.compress(log[300:].encode()),
    "after-a-long-progress-bar": lambda log: "50%\r" * 700_000 + log,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_gives_the_same_shapes_in_any_form(form):
    done = run("shapes", "--json", "--from-log", save(FORMS[form](LOG), "server.log"))
    answer = json.loads(done.stdout)
    assert (dense(answer), answer["device_names"], done.stderr) == (SHAPES, [B70], "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_no_line_is_lost_between_the_pieces_in_which_a_log_is_read(encoding):
    log = "".join("😀" * (n % 7) + missed(dense_name(n)) for n in range(1, 3001))
    answer = from_log(log.encode(encoding), "--batch-sizes", 1)
    assert dense(answer) == [(n, 2048) for n in range(1, 3001)]


@pytest.mark.parametrize("megabytes", [100, pytest.param(5000, marks=pytest.mark.full)])
def test_standard_input_of_any_size_is_read_in_bounded_memory(megabytes):
    command = [TUNEFLEET, "shapes", "--json", "--from-log", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        megabyte = (NOISE * ((1 << 20) // len(NOISE.encode()))).encode()
        for _ in range(megabytes):
            process.stdin.write(megabyte)
        status = Path(f"/proc/{process.pid}/status").read_text()
        output, _ = process.communicate(LOG.encode())
    assert dense(json.loads(output)) == SHAPES
    assert int(status.split("VmHWM:")[1].split()[0]) < 80 << 10


@pytest.mark.parametrize(
    ("card", "spelt"),
    [
        ("Intel(R) Arc(TM) Pro B70 Graphics", B70),
        ("Intel(R) Graphics [0xe223]", "Intel(R)_Graphics_[0xe223]"),
        ("AMD Instinct MI50 / MI60", "AMD_Instinct_MI50_MI60"),
    ],
)
def test_the_warnings_of_vllms_own_loaders_are_understood(card, spelt, tmp_path):
    """A user saw that a file was missing, and could not tell how to make it."""
    server = Server(tmp_path / "site packages", card, tuned_folder="/tuned")
    assert server.dense(2560, 2048, 128, 128) is None
    assert server.moe(128, 384, "fp8_w8a8", 128, 128) is None
    answer = from_log(server.log, "--model", "qwen3-30b-a3b-fp8")
    assert (dense(answer), experts(answer)) == ([(2560, 2048)], [(128, 384, 2048, 8)])
    assert (answer["device_names"], answer["models"][0]["tp"]) == ([spelt], 2)


def test_a_slash_that_an_older_vllm_left_in_a_device_name_is_no_folder():
    """The slash in "MI50/MI60" was taken as a directory."""
    answer = from_log(missed(dense_name(device="AMD_Instinct_MI50/MI60")))
    assert answer["device_names"] == ["AMD_Instinct_MI50_MI60"]


def test_several_paths_on_a_line_are_all_read():
    paths = [f"/a/{dense_name()}", f"/b/{dense_name(22016)}"]
    assert dense(from_log(f"Config file not found at {paths}")) == SHAPES


def test_a_moe_name_alone_asks_for_the_model():
    answer = from_log(missed(moe_name(rest=BLOCK)))
    assert (experts(answer), answer["jobs"]) == ([(128, 768, None, None)], [])
    assert "add the --model that was served" in answer["warnings"][0]
    answer = from_log(missed(moe_name(rest=BLOCK)), "--model", "mixtral-8x7b")
    assert "the given models have no such experts" in answer["warnings"][0]


def test_a_moe_shape_completes_a_name_too():
    answer = from_log(missed(moe_name()), "--moe-shape", "E=128,N=768,hidden=2048,top_k=8")
    assert (experts(answer), answer["warnings"]) == ([(128, 768, 2048, 8)], [])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (moe_name(32, 768, BLOCK), {"E": 32, "N": 768, "ep": 4, "quant": "fp8-block"}),
        (moe_name(128, 384, ",dtype=int4_w4a16"), {"N": 384, "ep": 1, "quant": "w4a16"}),
        (moe_name(128, 192, ",dtype=fp8_w8a8,block_shape=[64,64]"), {"N": 192, "block_k": 64}),
    ],
)
def test_the_split_and_format_of_experts_come_from_the_log(name, expected):
    [problem] = problems(from_log(missed(name), "--model", "qwen3-30b-a3b"), "vllm-moe")
    assert problem.items() >= expected.items()


def test_files_that_were_loaded_or_belong_to_other_kernels_are_left_out():
    mamba = f"Config file not found at /c/headdim=64,dstate=128,device_name={B70}.json\n"
    sglang = missed(dense_name(1).replace("128,128", "128, 128"))
    int8 = missed(dense_name(2).replace("fp8", "int8"))
    answer = from_log(LOG + loaded(f"/c/{dense_name(3)}") + mamba + sglang + int8)
    assert dense(answer) == SHAPES
    assert [warning[:12] for warning in answer["warnings"]] == ["left out N=1", "left out N=2"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda line: textwrap.fill(line, 200) + "\n",
        lambda line: line[:-20],
        lambda line: line[: line.index("Pro_B70")] + missed(dense_name()),
    ],
    ids=["wrapped", "cut", "interrupted"],
)
def test_a_broken_line_is_neither_misread_nor_dropped_silently(damage):
    log = save(LOG + damage(missed(dense_name(1))), "server.log")
    done = run("shapes", "--json", "--from-log", log)
    assert dense(json.loads(done.stdout)) == SHAPES
    assert "left out 1 config file name" in done.stderr


BAD_LOGS = {
    "empty": ("", "--linear-backend triton"),
    "no-warning": (NOISE, 'has no "Config file not found at" warning'),
    "nothing-missed": (loaded(f"/c/{dense_name()}"), "vLLM found every config file"),
    "cut-gzip": (gzip.compress(LOG.encode())[:-30], "unexpected end of file"),
    "too-many": ("".join(missed(moe_name(n)) for n in range(1, 20002)), "more than 20000"),
}


@pytest.mark.parametrize("fault", BAD_LOGS)
def test_a_log_without_usable_shapes_is_refused_with_the_cause(fault):
    log, cause = BAD_LOGS[fault]
    assert cause in run("shapes", "--from-log", save(log, "server.log"), status=2).stderr


@pytest.mark.parametrize(("path", "cause"), [("nowhere", "No such file"), (".", "Is a directory")])
def test_a_log_that_cannot_be_read_is_refused(path, cause):
    assert cause in run("shapes", "--from-log", path, status=2).stderr
