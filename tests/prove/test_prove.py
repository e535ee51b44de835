"""`prove` against a stand-in server: what it serves, measures and stores."""

import itertools
import json

import pytest
from cluster import Cluster
from dashboard.server import serve
from harness import ROOT, VLLM_PYTHON, mock_script, run, run_json

TRITON = ["--linear-backend", "triton"]


def prove(vllm, *flags, script=None, status=0, env=None, **more):
    variables = vllm.variables(**script or {}) | (env or {})
    done = run(*vllm.command("--json", *flags, **more), env=variables, status=status)
    assert not vllm.survivors()
    return json.loads(done.stdout), done.stderr


def verdicts(proof):
    return {
        (series["arm"], each["against"]): (round(each["ratio"]["median"], 2), each["verdict"])
        for series in proof["loads"][-1]["arms"]
        for each in series["comparisons"]
    }


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.json")}


def test_four_arms_are_compared_and_the_proof_is_shown_everywhere(vllm):
    steps = {"stock_2": 5.05, "triton": 12.5, "triton_tuned": 6.25}
    proof, _ = prove(
        vllm,
        *["--arms", "stock,stock,triton,triton-tuned", "--", "--max-num-seqs", "32"],
        script={arm: {"step_ms": ms} for arm, ms in steps.items()},
        users="1,3",
    )
    assert verdicts(proof) == {
        ("stock-2", "stock"): (0.99, "no difference"),
        ("triton", "stock"): (0.4, "slower"),
        ("triton-tuned", "stock"): (0.8, "slower"),
        ("triton-tuned", "triton"): (2, "faster"),
    }
    stock, *_, tuned = proof["loads"][1]["arms"]
    assert stock["tokens_per_s"]["rounds"] == pytest.approx([600] * 3)
    assert [tuned[key]["median"] for key in ("ttft_ms", "tpot_ms", "itl_ms")] == [
        pytest.approx(6.25)
    ] * 3
    assert [arm["files_loaded"] for arm in proof["arms"]] == [0, 0, 0, 4]
    assert proof["arms"][0]["kernels"] == "DeepGemmFp8BlockScaledMMKernel"
    assert (proof["together"], proof["real_weights"], proof["proof"]) == (True, False, 1)

    starts = vllm.events("start")
    for name in ("VLLM_CACHE_ROOT", "TRITON_CACHE_DIR"):
        assert len({start["variables"][name] for start in starts}) == 4
    for start in starts:
        assert "--max-num-seqs 32 --load-format dummy" in " ".join(start["words"])
        assert "tokenizer.json" in start["model"]
    prompts = [sorted(each["prompt"] for each in vllm.events("request", s["arm"])) for s in starts]
    assert all(each == prompts[0] for each in prompts)
    assert len(set(map(tuple, prompts[0]))) == (1 + 3) * 4
    assert not snapshot(vllm.package)

    (reported,) = run_json("report", *vllm.where)["proofs"]
    assert verdicts(reported) == verdicts(proof)
    assert "| 3 | triton-tuned | stock | 0.80x |" in run("report", *vllm.where).stdout
    assert run_json("report", *vllm.where, "--model", "qwen3-8b-fp8")["proofs"] == []
    with serve(*vllm.where) as dashboard:
        (served,) = dashboard.items("releases/1/proofs")
        assert dashboard.items("releases/1/proofs", model="another") == []
    assert verdicts(served) == verdicts(proof)
    assert set(served) >= set(proof)


def test_stock_has_what_our_installation_replaced(vllm):
    ours = next((ROOT / "configs/tuned/h100/qwen3-8b-tp1").glob("N=6144*"))
    shipped = json.dumps({"1": json.loads(ours.read_text())["1"]})
    (vllm.dense / ours.name).write_text(shipped)
    run("export", *vllm.where, *vllm.target, "--install", status=None)
    before = snapshot(vllm.package)
    assert len(list(vllm.dense.glob("N=*.json"))) == 4
    proof, _ = prove(vllm, "--", *TRITON, script={"release": {"step_ms": 4}})
    assert verdicts(proof) == {("release", "stock"): (1.25, "faster")}
    assert vllm.events("start", "stock")[0]["dense"] == {ours.name: shipped}
    assert len(vllm.events("start", "release")[0]["dense"]) == 4
    assert snapshot(vllm.package) == before


def test_a_slower_release_is_stored_and_fails(vllm, sql):
    proof, log = prove(vllm, "--", *TRITON, script={"release": {"step_ms": 6}}, status=1)
    assert "release is slower than stock: 0.83x" in log
    assert sql("SELECT id FROM proofs") == [(proof["proof"],)]


def test_a_release_that_was_not_loaded_is_shown_but_not_stored(vllm, sql):
    proof, log = prove(vllm, status=1)
    assert "release loaded none of the release's 4 files" in log
    assert "DeepGemm" in proof["arms"][1]["fault"]
    assert sql("SELECT id FROM proofs") == []


def test_a_round_that_compiles_is_run_again(vllm):
    proof, _ = prove(vllm, "--arms", "stock", script={"stock": {"compiles": [1, 2, 5]}})
    (series,) = proof["loads"][0]["arms"]
    assert (series["itl_ms"]["rounds"], series["repeated_rounds"]) == (pytest.approx([5] * 3), 1)
    assert len(vllm.events("request")) == 3 + 4


def test_servers_that_do_not_fit_together_take_turns(vllm):
    flags = ["--arms", "stock,stock", "--", "--gpu-memory-utilization", "0.9"]
    proof, _ = prove(vllm, *flags, sharing="auto")
    assert not proof["together"]
    order = [arm for arm, _ in itertools.groupby(each["arm"] for each in vllm.events("request"))]
    assert order == [start["arm"] for start in vllm.events("start")] == ["stock", "stock-2"] * 2


def test_servers_that_run_out_of_memory_together_take_turns(vllm):
    script = {"stock_2": {"fault": "cannot share"}}
    proof, log = prove(vllm, "--arms", "stock,stock", script=script, sharing="auto")
    assert "CUDA out of memory" in log
    assert (proof["together"], len(verdicts(proof))) == (False, 1)


@pytest.mark.parametrize(("answer", "same", "status"), [("Paris", 8, 0), ("!!!!!", 0, 1)])
def test_a_checkpoint_has_its_greedy_answers_compared(vllm, answer, same, status):
    (vllm.model / "model.safetensors").touch()
    proof, log = prove(vllm, "--", *TRITON, script={"release": {"answer": answer}}, status=status)
    assert (proof["real_weights"], proof["arms"][1]["greedy"]["same"]) == (True, same)
    assert ("do not serve it" in log) == bool(status)
    words = vllm.events("start")[0]["words"]
    assert (words[1], "dummy" in words) == (str(vllm.model), False)


def test_ranks_pass_through_and_secrets_do_not(vllm):
    flags = ["--arms", "stock", "--tp", 2, "--", "--api-key", "secret", "--seed", "7"]
    proof, _ = prove(vllm, *flags, env={"TUNEFLEET_SIMULATED_CARDS": 2})
    assert (proof["tp"], proof["serve_flags"]) == (2, "--seed 7")
    assert "--tensor-parallel-size 2" in " ".join(vllm.events("start")[0]["words"])


def test_a_proof_is_stored_through_a_coordinator(vllm, scratch):
    with Cluster(scratch, vllm.database) as cluster:
        cluster.start_coordinator()
        vllm.where = ["--coordinator", cluster.endpoint, "--key", cluster.keys / "operator.key"]
        done = run(*vllm.command("--arms", "stock,triton-tuned"), env=vllm.variables())
        assert "no difference" in done.stdout
        assert "Stored as proof 1 of release 1" in done.stdout
        assert [each["proof"] for each in cluster.operate("report")["proofs"]] == [1]


def test_tune_proves_afterwards(vllm, scratch):
    """One program is both the mock runner and the Python of the servers."""
    mock, python = mock_script(), scratch / "python"
    python.write_text(
        f'#!/bin/sh\ncase "$*" in *proof-scratch*) exec {VLLM_PYTHON} "$@";; esac\n'
        f'exec {mock["TUNEFLEET_PYTHON"]} "$@"\n'
    )
    python.chmod(0o755)
    vllm.target[-1] = python
    tuning = ["--prove", "--arms", "stock,stock", "--budget", 2, "--batch-sizes", 1]
    _, *flags = vllm.command(*tuning, "--out", scratch / "out")
    status = run_json("tune", *flags, env=mock | vllm.variables())
    assert status["proof"]["release"] == status["release"]
    assert verdicts(status["proof"]) == {("stock-2", "stock"): (1, "no difference")}
