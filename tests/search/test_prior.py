"""Priors: made from landscapes, shipped, and read as people save them."""

import json
from statistics import median

import pytest
from harness import ROOT, mock_script, run, run_json
from search import landscapes

SOURCE, TARGET = landscapes.path_of("3072x2048"), landscapes.path_of("4096x4096")
PRIORS = sorted((ROOT / "configs" / "priors").glob("*.json"))


@pytest.fixture(scope="module")
def prior(tmp_path_factory):
    path = tmp_path_factory.mktemp("prior") / "prior.json"
    run("replay", SOURCE, "--write-prior", path)
    return path


def replay(*flags, budget=24):
    return run_json("replay", TARGET, f"--budget={budget}", *flags)


def save(path, *configs, batches=(64,)):
    entries = [{"config": config, "batches": batches} for config in configs]
    path.write_text(json.dumps({"prior_version": 1, "configs": entries}))
    return path


def test_a_prior_from_another_shape_halves_the_excess_regret(prior):
    assert replay("--prior", prior)["regret"] - 1 < (replay()["regret"] - 1) / 2


def test_a_misleading_prior_costs_little(scratch):
    tiles = [(m, n) for m in (128, 256) for n in (32, 64, 128, 256)]
    worst = [{"BLOCK_SIZE_M": m, "BLOCK_SIZE_N": n, "num_warps": 8} for m, n in tiles]
    flags = ("--prior", save(scratch / "p.json", *worst))
    assert median(replay(*flags, f"--seed={n}", budget=96)["regret"] for n in range(3)) < 1.02


def test_values_of_another_card_become_the_nearest(scratch):
    foreign = {"BLOCK_SIZE_M": 8, "BLOCK_SIZE_N": "64", "num_warps": 32, "grf_mode": "256"}
    first = replay("--prior", save(scratch / "p.json", foreign))["evaluated"][0]["config"]
    assert [first[name] for name in ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "num_warps")] == [16, 64, 8]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_encoding_changes_nothing(prior, scratch, encoding):
    (scratch / "p.json").write_text(prior.read_text(), encoding, newline="\r\n")
    assert replay("--prior", scratch / "p.json") == replay("--prior", prior)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[]", "prior_version"),
        ('{"prior_version": 1, "configs": []}', "1 to 64"),
        ('{"prior_version": 1, "configs": [{"config": {"A": 1}, "batches": ["x"]}]}', "entry 1"),
    ],
)
def test_a_bad_prior_is_refused_with_its_cause(scratch, text, words):
    (scratch / "p.json").write_text(text)
    errors = run("replay", TARGET, "--prior", scratch / "p.json", status=2).stderr
    assert words in errors and "p.json" in errors


@pytest.mark.parametrize("path", PRIORS, ids=lambda path: path.stem)
def test_a_shipped_prior_names_its_kernels_parameters(path):
    manifest = json.loads((ROOT / "kernels" / path.stem / "kernel.json").read_text())
    for entry in json.loads(path.read_text())["configs"]:
        assert entry["config"].keys() == manifest["parameters"].keys() and entry["batches"]


def test_an_empty_database_starts_from_the_shipped_prior(database, sql):
    space = ("--space=BLOCK_SIZE_N=16,32,64,128", "--space=num_stages=2,3,4,5,6,8")
    flags = ("--shape=512x512", "--batch-sizes=4096", "--budget=12", *space, "--db", database)
    run("tune", *flags, env=mock_script())
    shipped = json.loads((ROOT / "configs/priors/vllm-fp8-gemm.json").read_text())["configs"]
    best = next(entry["config"] for entry in shipped if 4096 in entry["batches"])
    tried = [config for (config,) in sql("SELECT config FROM configs")]
    assert best | {"GROUP_SIZE_M": 32} in tried


def test_a_landscape_may_say_which_cells_share_their_binaries(scratch):
    rows = [f"8,8,{m},{a},ok,{kind},{a}" for m, kind in ((1, 7), (16, 7), (32, 2)) for a in (1, 2)]
    (scratch / "l.csv").write_text("\n".join(["N,K,M,A,status,binary_class,sample1_us", *rows]))
    result = run_json("replay", scratch / "l.csv", "--search=exhaustive")
    assert result["binaries"] == 4
    assert [trial["M"] for trial in result["evaluated"]][:2] == [1, 16]
