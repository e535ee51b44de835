"""vLLM's kernels, and kernels with planted errors, executed in Triton's interpreter."""

import subprocess
from pathlib import Path

import pytest
from harness import TORCH_PYTHON
from triton_runner import DENSE, MOE, RUNNER, SOFTMAX, cell, passes, tiles

PLANTED = Path(__file__).with_name("planted")
EXPERTS = {"E": 8, "N": 128, "hidden": 128, "top_k": 2}


def check(runner, kernel, where, config):
    (found,) = runner.measure(kernel, where, [config], samples=0)
    assert found["status"] == "ok", found
    return found["check"]


@pytest.mark.parametrize(
    ("batch", "problem"),
    [(1, {"N": 192, "K": 256}), (19, {"N": 72, "K": 200, "dtype": "float16"})],
)
def test_the_dense_kernel_is_right_on_ragged_sizes(interpreter, batch, problem):
    assert passes(check(interpreter, DENSE, cell(DENSE, batch, **problem), tiles(16, 64, 64)))


def test_a_k_tile_wider_than_the_block_is_caught(interpreter):
    found = check(interpreter, DENSE, cell(DENSE, 16, N=128, K=512), tiles(16, 128, 256))
    assert found["relative_l2"] > 0.1


def test_a_final_has_samples_an_eager_time_and_a_reason_for_no_vendor(interpreter):
    where = cell(DENSE, 4, N=64, K=128)
    own, vendor = interpreter.measure(
        DENSE, where, [tiles(16, 64, 128), None], final=True, samples=2, eager=True
    )
    assert len(own["samples_us"]) == 2 and own["eager_us"] and passes(own["check"])
    assert vendor["status"] == "unsupported" and "on cpu" in vendor["message"]
    assert interpreter.card.running[:2] == [0, 1]


def test_inputs_follow_the_seed(interpreter):
    where = cell(DENSE, 2, N=64, K=128)
    candidates = interpreter.candidates(DENSE, where, [tiles(16, 64, 128)], samples=0)

    def error(seed):
        interpreter.reopen()
        return interpreter.send(DENSE, where, candidates, seed=seed)["candidates"][0]["check"]

    assert error(1) == error(1) != error(2)


@pytest.mark.parametrize(
    ("batch", "problem"),
    [
        (1, {}),  # vLLM's shortcut, without alignment
        (5, {"dtype": "float16", "bias": 1, "routing": "skewed"}),
        (5, {"E": 4, "ep": 2}),
        (1, {"E": 2, "ep": 4, "quant": "fp8-block", "block_n": 128, "block_k": 128}),
        (3, {"quant": "fp8-block", "block_n": 64, "block_k": 64}),
        (3, {"quant": "fp8-tensor"}),
        (3, {"quant": "fp8-tensor", "E": 4, "ep": 2}),
        (3, {"quant": "fp8-channel"}),
        (3, {"quant": "int8-w8a8", "E": 4, "ep": 2}),
        (3, {"ungated": 1}),
        (3, {"quant": "w4a16", "group_size": 32, "zero_points": 1}),
        (3, {"quant": "w4a16", "group_size": 128, "E": 4, "ep": 2}),
        (3, {"quant": "w8a16"}),
        (3, {"quant": "w8a16", "group_size": 64, "zero_points": 1}),
    ],
    ids=str,
)
def test_each_kind_of_moe_is_right(interpreter, batch, problem):
    found = check(interpreter, MOE, cell(MOE, batch, **EXPERTS | problem), tiles(16, 128, 128))
    assert passes(found) and found["layer_l2"] > 0


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        ({"quant": "mxfp4"}, "quant must be one of"),
        ({"top_k": 9}, "more than there are experts"),
        ({"quant": "w4a16"}, "need a group size"),
        ({"quant": "w4a16", "group_size": 48}, "does not divide"),
        ({"quant": "fp8-block"}, "needs block_n and block_k"),
    ],
)
def test_an_impossible_moe_is_refused(interpreter, problem, reason):
    answer = interpreter.survey(MOE, [cell(MOE, 1, **EXPERTS | problem)])
    assert answer["status"] == "unsupported" and reason in answer["message"]


def test_each_planted_error_shows_in_its_own_figure(interpreter):
    faults = ["none", "element", "row", "scale", "raise", "none", "after", "before"]
    configs = [{"FAULT": fault} for fault in faults]
    answers = interpreter.measure(PLANTED, cell(PLANTED, 32), configs, samples=0)
    found = {fault: answer.get("check") for fault, answer in zip(faults, answers, strict=True)}
    assert [fault for fault in found if found[fault] and passes(found[fault])] == ["none"]
    assert found["element"]["relative_l2"] < 2e-2 < found["element"]["worst_patch"]
    assert found["row"]["non_finite"] == 256
    assert found["scale"]["relative_l2"] > 2e-2
    for fault in ("after", "before"):
        assert not found[fault]["guards_intact"] and found[fault]["relative_l2"] < 2e-2
    assert answers[4]["status"] == "crash" and "a planted failure" in answers[4]["message"]


def test_the_example_is_right(interpreter):
    for batch, width in ((1, 100), (3, 1500)):
        where = cell(SOFTMAX, batch, width=width)
        assert passes(check(interpreter, SOFTMAX, where, {"BLOCK": 256, "num_warps": 4}))


def test_the_default_config_can_be_the_reference(interpreter, edited_kernel):
    folder = edited_kernel("/ total,", "/ total * (1 + (BLOCK == 4096)),", reference="default")
    where = cell(folder, 2, width=300)
    assert passes(check(interpreter, folder, where, {"BLOCK": 256, "num_warps": 4}))
    assert not passes(check(interpreter, folder, where, {"BLOCK": 4096, "num_warps": 4}))
    assert sorted(path.name for path in folder.glob("*")) == ["adapter.py", "kernel.json"]


def test_decoding_and_routing():
    """Runs torch_checks.py, which needs torch."""
    done = subprocess.run(
        [TORCH_PYTHON, Path(__file__).with_name("torch_checks.py")],
        env={"PYTHONPATH": f"{RUNNER}:{MOE}", "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "checked\n"), done.stderr
