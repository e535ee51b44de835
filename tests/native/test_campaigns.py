"""Whole campaigns of native kernels, with real compiles and launches."""

import json

import pytest
from cards.fake_cards import driver_environment, onednn_environment
from harness import run, run_json
from native.protocol import PLANTED, RMSNORM

SHAPES = {
    "native-fp8-gemm": ("--shape", "200x384"),
    "native-wna16-gemm": ("--shape", "200x384,group_size=32,zero_points=1,g_idx=1"),
    "native-fp8-moe": ("--moe-shape", "E=8,N=128,hidden=256,top_k=2"),
}


@pytest.fixture
def tune(scratch, state, database):
    """Gives {file name: {batch size: config}}."""

    def campaign(*args, env=None):
        out = scratch / "out"
        status = run_json("tune", *args, "--state", state, "--db", database, "--out", out, env=env)
        progress = status["progress"]
        assert status["state"] == "done" and progress["cells_done"] == progress["cells"]
        return {file.name: json.loads(file.read_text()) for file in out.glob("kernel=*")}

    return campaign


def outcomes(sql):
    """Leaves out first timings, which the search takes before it asks for a check."""
    found = {}
    for flaw, status in sql(
        "SELECT config->>'FLAW', status FROM trials JOIN configs ON configs.id = config_id "
        "WHERE status <> 'ok' OR error IS NOT NULL OR final"
    ):
        found.setdefault(flaw, set()).add(status)
    return found


def tune_planted(tune, flaws, **more):
    arguments = ("--kernel", PLANTED, "--shape", "144x256", "--batch-sizes", "1,4", "--devices=cpu")
    files = tune(*arguments, "--search=exhaustive", "--space", f"FLAW={','.join(flaws)}", **more)
    assert list(files.values()) == [{"1": {"FLAW": "slow"}, "4": {"FLAW": "slow"}}]


def test_planted_errors_and_a_crash_never_win(tune, sql):
    wrong = ["wrong_element", "unwritten_row", "past_the_end", "wrong_scale", "spoils_input"]
    # The sanitizer would report the planted crash as a fault of the runner.
    tune_planted(tune, [*wrong, "crash", "slow"], env={"ASAN_OPTIONS": "handle_segv=0"})
    expected = {"very_slow": {"ok"}, "slow": {"ok"}, "crash": {"crash"}}
    assert outcomes(sql) == expected | {flaw: {"wrong"} for flaw in wrong}


@pytest.mark.full
def test_a_hang_fails_only_its_own_trials(tune, sql):
    tune_planted(tune, ["hang", "slow"], env={"TUNEFLEET_TRIAL_TIMEOUT": 10})
    assert outcomes(sql) == {"very_slow": {"ok"}, "slow": {"ok"}, "hang": {"hang"}}


def test_the_example_tunes_on_its_default_problem(tune):
    files = tune("--kernel", RMSNORM, "--budget=2", "--batch-sizes=1,32", "--devices=cpu")
    ((name, entries),) = files.items()
    assert name.startswith("kernel=rmsnorm,") and "hidden=4096" in name
    assert [set(entries[batch]) for batch in ("1", "32")] == [{"LANES", "ROWS"}] * 2


@pytest.mark.full
@pytest.mark.parametrize("backend", ["cpu", "xpu"])
@pytest.mark.parametrize("kernel", SHAPES)
def test_built_in_kernel_tunes_and_validates(tune, sql, scratch, kernel, backend):
    env = driver_environment(scratch) if backend == "xpu" else None
    limits = ("--budget=5", "--batch-sizes=4,64", "--devices", backend)
    # The test driver has no matrix engines; test_xmx.py emulates them.
    limits += ("--space=XMX=0",) if backend == "xpu" else ()
    ((name, entries),) = tune("--kernel", kernel, *SHAPES[kernel], *limits, env=env).items()
    assert name.startswith(f"kernel={kernel},") and list(entries) == ["4", "64"]
    statuses = sql("SELECT DISTINCT status FROM trials WHERE config_id IS NOT NULL")
    assert {status for (status,) in statuses} <= {"ok", "skipped"}
    checked = sql("SELECT DISTINCT batch FROM trials WHERE final AND error < 2e-2")
    assert {(4,), (64,)} < set(checked)


def test_a_final_shows_onednn_beside_the_winner(scratch, state, database, sql):
    cell = ("--kernel=native-wna16-gemm", "--shape=200x384", "--batch-sizes=16", "--budget=1")
    stores = ("--state", state, "--db", database)
    done = run("tune", *cell, "--devices=cpu", *stores, env=onednn_environment(scratch))
    assert "No vendor time" not in done.stdout
    vendor = sql("SELECT time_us > 0, error < 2e-2 FROM trials WHERE config_id IS NULL")
    assert set(vendor) == {(True, True)}
