"""Stock in the finals of whole campaigns, on the mock runner."""

import json

import pytest
from harness import mock_script, run, run_json, wait_until

SHAPE = ["--shape", "4096x4096", "--batch-sizes", "1,64", "--budget", 4]


@pytest.fixture
def tune(database, scratch):
    def campaign(*serve_flags, **script):
        env = mock_script(log=str(scratch / "requests"), **script)
        done = run("tune", "--json", "--db", database, *SHAPE, "--", *serve_flags, env=env)
        (file,) = run_json("report", "--db", database)["files"]
        return json.loads(done.stdout), file["entries"]

    return campaign


def test_every_final_times_stock_and_the_layer_around_the_winner(tune, sql):
    status, entries = tune(stock={"factor": 0.5})
    for entry in entries:
        assert entry["stock_class"] == "DeepGemmKernel"
        assert entry["stock_us"] == pytest.approx(entry["default_us"] / 2, rel=0.02)
        assert entry["served_us"] == pytest.approx(entry["time_us"] + 2, abs=0.1)
        assert entry["floor_us"] == pytest.approx(entry["bytes"] / 3e6)
    assert [verdict["flags"] for verdict in status["verdict"]] == [[]]
    # A trial without a config still means the vendor's library.
    assert sql("SELECT DISTINCT status FROM trials WHERE config_id IS NULL") == [("unsupported",)]


def test_a_decision_is_reused_only_under_the_stock_that_it_met(tune):
    def ratio(**script):
        status, entries = tune(**script)
        return status["release"], round(entries[0].get("stock_us", 0) / entries[0]["default_us"])

    assert ratio() == (1, 0)
    assert ratio(stock={"factor": 2}) == ratio(stock={"factor": 2}) == (2, 2)
    assert ratio(stock={"factor": 3}) == (3, 3)
    assert ratio(stock={"factor": 2}) == (4, 2)


def test_only_the_flags_that_choose_kernels_leave_the_command_line(tune, scratch, sql):
    flags = ["--api-key", "secret", "--linear_backend", "cutlass", "--worker-cls=secret.Worker"]
    tune(*flags, "--moe-backend=triton", stock={"factor": 1})
    requests = (scratch / "requests").read_text()
    measured = [json.loads(line) for line in requests.splitlines() if '"op": "measure"' in line]
    assert measured[-1]["serve_flags"] == ["--linear_backend", "cutlass", "--moe-backend=triton"]
    assert "secret" not in requests + str(sql("SELECT request FROM campaigns"))


@pytest.mark.parametrize(
    ("fault", "note"),
    [
        ({"op": "plan stock", "do": "crash"}, "crash"),
        ({"do": "crash", "when": {"baseline": "stock"}}, "crash"),
        ({"do": "wrong", "when": {"baseline": "stock"}}, "wrong: "),
    ],
)
def test_a_stock_that_fails_costs_only_its_own_time(tune, fault, note):
    status, entries = tune(stock={"factor": 1}, faults=[fault])
    assert status["state"] == "done" and len(entries) == 2
    assert all(
        "stock_us" not in entry and entry["stock_note"].startswith(note) for entry in entries
    )


@pytest.mark.parametrize(("script", "foreseen"), [({"stock": {"factor": 1}}, True), ({}, False)])
def test_the_time_left_foresees_the_import_of_vllm(script, foreseen, database, spawn, sql):
    held = mock_script(faults=[{"do": "hang"}], **script)
    spawn("tune", "--db", database, *SHAPE, env=held).wait_for("explore")
    query = "SELECT seconds_left FROM report_campaigns WHERE seconds_left IS NOT NULL"
    assert (wait_until(lambda: sql(query))[0][0] > 25) == foreseen
