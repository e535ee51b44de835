"""What the API says of a history whose facts are known."""

import math
import shlex
import statistics

import pytest
from dashboard.history import (
    CAMPAIGN,
    DEVICE,
    FAULTS,
    IMPORTED_DEVICE,
    MESSAGE,
    MODEL,
    SEARCH,
    find_cell,
)
from dashboard.server import serve
from harness import mock_script, run, run_json
from postgres import query

SQUARE = "N=4096 K=4096"
MODEL_SHAPES = [SQUARE, "N=4096 K=12288", "N=6144 K=4096", "N=24576 K=4096"]


def states(shapes):
    return {shape["label"]: [cell["state"] for cell in shape["cells"]] for shape in shapes}


def test_campaigns_are_listed_newest_first_and_filtered(dashboard):
    listed = dashboard.items("campaigns")
    assert [(c["campaign"], c["mode"], c["state"], c["release"]) for c in listed[::2]] == [
        (3, "tune", "done", 2),
        (1, "tune", "partial", 1),
    ]
    assert (listed[2]["name"], listed[2]["device_model"]) == (CAMPAIGN, DEVICE)
    assert [c["campaign"] for c in dashboard.items("campaigns", state="partial")] == [1]
    of_model = dashboard.items("campaigns", model=MODEL, device=DEVICE)
    assert [(c["campaign"], c["mode"]) for c in of_model] == [(2, "recheck"), (1, "tune")]
    assert dashboard.items("campaigns", device="' OR true --") == []


def test_a_campaign_shows_its_progress_and_cells(dashboard):
    campaign = dashboard.get("campaigns/1")
    assert (campaign["cells"], campaign["cells_done"], campaign["cells_failed"]) == (12, 11, 1)
    assert campaign["models"] == [{"model": MODEL, "tp": 1}]
    assert campaign["seconds"]["start"] > 0
    last = dashboard.items("campaigns/1/progress")[-1]
    assert last["mean_speedup"] == pytest.approx(campaign["mean_speedup"])
    shapes = states(dashboard.items("campaigns/1/shapes"))
    assert list(shapes) == MODEL_SHAPES
    assert shapes["N=24576 K=4096"] == ["tuned", "tuned", "failed"]
    rechecks = dashboard.items("campaigns/2/rechecks")
    assert [cell["verdict"] for cell in rechecks] == ["slower"] + ["same"] * 10
    assert all(cell["ratio"] == pytest.approx(1, abs=0.02) for cell in rechecks[1:])


def test_a_campaign_that_nobody_follows_is_paused(own_dashboard, own_history):
    query(own_history, "UPDATE campaigns SET state = 'running', follow_until = now() WHERE id = 1")
    assert own_dashboard.get("campaigns/1")["state"] == "paused"


@pytest.mark.parametrize("status", ["compile_error", "wrong"])
def test_the_command_of_a_failure_reproduces_it(dashboard, status, database, state):
    classes = {each["status"]: each["configs"] for each in dashboard.get("campaigns/1")["failures"]}
    assert (classes["compile_error"], classes["wrong"]) == (2, 1)
    failure = dashboard.items("campaigns/1/failures", status=status)[0]
    assert status == "wrong" or MESSAGE in failure["message"]

    words = shlex.split(failure["command"])
    assert words[0] == "tunefleet"
    run(*words[1:], "--db", database, "--state", state, env=mock_script(faults=FAULTS))
    failed = query(
        database,
        "SELECT DISTINCT label, batch, config FROM report_trials WHERE status = %s",
        status,
    )
    assert failed == [(failure["label"], failure["batch"], failure["config"])]
    assert query(database, "SELECT channel FROM channels") == [("reproduce",)]


def test_the_command_of_an_moe_failure_names_the_whole_problem(database, state):
    env = mock_script(faults=FAULTS)
    where = ["--db", database, "--state", state]
    shape = "--moe-shape=E=8,N=256,hidden=512,top_k=2,quant=fp8-block,routing=skewed"
    run("tune", shape, "--batch-sizes=16", *SEARCH, *where, env=env)
    with serve("--db", database) as dashboard:
        (first,) = dashboard.items("campaigns/1/failures", status="wrong")
        run(*shlex.split(first["command"])[1:], *where, env=env)
        (again,) = dashboard.items("campaigns/2/failures", status="wrong")
    assert (again["cell"], again["config"]) == (first["cell"], first["config"])


def test_a_release_marks_missing_stale_and_imported_cells(dashboard):
    shapes = dashboard.items("releases/2/shapes")
    assert states(shapes) == {
        "N=576 K=2048": ["tuned"] * 3,
        SQUARE: ["tuned"] * 3,
        "N=4096 K=12288": ["stale"] * 3,
        "N=6144 K=4096": ["stale"] * 3,
        "N=24576 K=4096": ["stale", "stale", "missing"],
    }
    assert shapes[-1]["cells"][0]["note"] == "mock was 1 and is 2"
    assert "out_of_memory" in shapes[-1]["cells"][2]["note"]
    assert states(dashboard.items("releases/3/shapes")) == {"N=2048 K=512": ["imported"] * 2}

    release = dashboard.get("releases/2")
    assert [release[key] for key in ("entries", "missing", "stale", "files")] == [14, 1, 8, 5]
    cells = [cell for shape in shapes for cell in shape["cells"] if "time_us" in cell]
    mean = statistics.geometric_mean(cell["default_us"] / cell["time_us"] for cell in cells)
    assert release["mean_speedup"] == pytest.approx(mean, rel=1e-5)


def test_a_batch_size_of_another_channel_is_not_missing(own_dashboard, own_history):
    query(own_history, "UPDATE campaigns SET channel = 'other' WHERE id < 3")
    assert states(own_dashboard.items("releases/2/shapes"))["N=24576 K=4096"] == ["stale"] * 2
    assert own_dashboard.get("releases/2")["missing"] == 0


def test_a_model_selects_its_own_shapes(dashboard):
    (model,) = dashboard.items("models")
    assert (model["model"], model["tp"], model["release"]) == (MODEL, [1], 2)
    shapes = dashboard.items("releases/2/shapes", model=MODEL, tp=1)
    assert [shape["label"] for shape in shapes] == MODEL_SHAPES
    assert [use["layer"] for use in shapes[0]["uses"]] == ["o_proj"]
    assert dashboard.items("releases/2/shapes", model=MODEL, tp=2) == []
    elsewhere = dashboard.get("releases/3", model=MODEL)
    assert (elsewhere["entries"], elsewhere["missing"]) == (0, 4 * 18)


def test_a_comparison_puts_regressions_first_and_agrees_with_diff(dashboard, history):
    changes = dashboard.items("compare/1/2/changes")
    assert [(change["verdict"], change["label"], change["batch"]) for change in changes[:2]] == [
        ("slower", SQUARE, 16),
        ("faster", SQUARE, 1),
    ]
    assert changes[0]["ratio"] == pytest.approx(1.5, rel=0.02)
    assert changes[0]["comparable"] is False
    comparison = dashboard.get("compare/1/2")
    assert comparison["verdicts"] == {"slower": 1, "faster": 1, "added": 3, "same": 1}
    diff = run_json("diff", 1, 2, "--db", history)
    assert (comparison["unchanged"], len(changes)) == (diff["unchanged"], len(diff["changes"]))
    backwards = [change["verdict"] for change in dashboard.items("compare/2/1/changes")]
    assert backwards == ["slower", "removed", "removed", "removed", "faster", "same"]


def test_a_cell_has_its_winners_across_toolchains(dashboard, history):
    shape, cell = find_cell(history, SQUARE, 16)
    winners = dashboard.items(f"cells/{cell}/winners")
    published = [(w["releases"], w["toolchain"], w["current"]) for w in winners if w["releases"]]
    assert published == [([2], {"mock": "2"}, True), ([1], {"mock": "1"}, False)]
    entry = dashboard.items(f"releases/2/shapes/{shape}")[1]
    assert (entry["time_us"], entry["config"]) == (winners[0]["time_us"], winners[0]["config"])
    assert entry["default_us"] > entry["time_us"] and entry["vendor_us"] > 0
    assert [each["release"] for each in dashboard.get(f"shapes/{shape}")["releases"]] == [2, 1]


def test_trials_are_sorted_filtered_and_paged(dashboard, history):
    _, cell = find_cell(history, SQUARE, 16)
    route = f"cells/{cell}/trials"
    every = dashboard.items(route)
    assert [(len(every),)] == query(history, "SELECT count(*) FROM trials WHERE cell_id = %s", cell)
    pages = [dashboard.get(route, limit=7, offset=at) for at in range(0, len(every) + 7, 7)]
    assert [trial for page in pages for trial in page["items"]] == every
    assert {page["total"] for page in pages} == {len(every)}

    times = [t["time_us"] for t in dashboard.items(route, phase="explore", status="ok", campaign=3)]
    assert len(times) > 5 and times == sorted(times)
    by_tile = dashboard.items(route, sort="config.BLOCK_SIZE_N", order="desc")
    tiles = [trial["config"]["BLOCK_SIZE_N"] for trial in by_tile if trial["config"]]
    assert tiles == sorted(tiles, reverse=True) and set(tiles) == {32, 64, 128}
    wanted = {"BLOCK_SIZE_M": 16, "num_stages": 2}
    fitting = [trial for trial in every if wanted.items() <= (trial["config"] or {}).items()]
    assert fitting and dashboard.items(route, config="BLOCK_SIZE_M=16,num_stages=2") == fitting


def test_importance_is_omega_squared_of_log_time(dashboard, history):
    _, cell = find_cell(history, SQUARE, 16)
    environment = dashboard.get(f"cells/{cell}")["environments"][0]["environment"]
    configs = dashboard.items(f"cells/{cell}/configs", environment=environment)
    effects = dashboard.items(f"cells/{cell}/effects", environment=environment)
    assert [effect["importance"] for effect in effects[3:]] == [None] * 3
    top = effects[0]
    groups = [
        [math.log(c["time_us"]) for c in configs if c["config"][top["parameter"]] == each["value"]]
        for each in top["values"]
    ]
    total = len(configs) * statistics.pvariance([log for group in groups for log in group])
    residual = sum(len(group) * statistics.pvariance(group) for group in groups)
    noise = residual / (len(configs) - len(groups))
    expected = (total - residual - (len(groups) - 1) * noise) / (total + noise)
    assert top["importance"] == pytest.approx(expected, rel=1e-4)
    assert min(each["best_us"] for each in top["values"]) == configs[0]["time_us"]


def test_a_config_that_is_wrong_on_another_cell_never_leads(own_dashboard, own_history):
    _, cell = find_cell(own_history, SQUARE, 16)
    environment = own_dashboard.get(f"cells/{cell}")["environments"][0]["environment"]
    route, where = f"cells/{cell}", {"environment": environment}
    fastest = own_dashboard.items(f"{route}/configs", **where)[0]["config"]
    query(
        own_history,
        "INSERT INTO wrong_configs SELECT task_id, cell_id, g.id, job_id, environment_id, final,"
        " true FROM trials JOIN configs g ON g.id = config_id WHERE cell_id <> %s"
        " AND config @> jsonb_build_object('BLOCK_SIZE_N', %s::integer) ON CONFLICT DO NOTHING",
        cell,
        fastest["BLOCK_SIZE_N"],
    )
    assert fastest not in [c["config"] for c in own_dashboard.items(f"{route}/configs", **where)]
    trials = own_dashboard.items(f"{route}/trials", **where)
    assert not trials[0]["disqualified"]
    assert {trial["disqualified"] for trial in trials if trial["config"] == fastest} == {True}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("QWEN3 down_proj", [("shape", "N=4096 K=12288")]),
        ("6144x4096", [("shape", "N=6144 K=4096")]),
        ("K=4096,N=6144", [("shape", "N=6144 K=4096")]),
        ("h100", [("device", IMPORTED_DEVICE), ("shape", "N=2048 K=512")]),
        ("o'card 24576", [("shape", "N=24576 K=4096")]),
        ('"night"', [("campaign", CAMPAIGN)]),
        ("%", []),
    ],
)
def test_search(dashboard, words, expected):
    assert [(hit["kind"], hit["name"]) for hit in dashboard.items("search", q=words)] == expected


def test_search_finds_models_and_kernels_before_their_shapes(dashboard):
    for words, first in (("qwen", ("model", MODEL)), ("gemm", ("kernel", "vllm-fp8-gemm"))):
        found = dashboard.items("search", q=words)
        assert (found[0]["kind"], found[0]["name"], found[1]["kind"]) == (*first, "shape")


def test_the_fleet_tells_of_trouble_and_of_silence(own_dashboard, own_history):
    query(own_history, "UPDATE workers SET state = 'active'")
    query(
        own_history,
        "UPDATE cards SET state = 'quarantined', reason = %s, temperature_c = 91, seen_at = now()",
        MESSAGE,
    )
    (card,) = own_dashboard.items("cards")
    assert (card["state"], card["reason"], card["device_name"]) == ("quarantined", MESSAGE, DEVICE)
    assert own_dashboard.get("fleet")["hottest_c"] == 91
    query(own_history, "UPDATE cards SET seen_at = now() - interval '1 hour'")
    fleet = own_dashboard.get("fleet")
    assert (fleet["states"], fleet["hottest_c"]) == ({"offline": 1}, None)
