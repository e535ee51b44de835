"""The routes that answer an operator's questions."""

import pytest
from dashboard.history import DEVICE, MODEL
from harness import run, run_json
from postgres import query


def test_coverage_finds_the_gaps_that_export_does(dashboard, history, scratch):
    (covered,) = dashboard.get("releases/2/coverage")["items"]
    words = ["--model", MODEL, "--release", 2, "--db", history, "--out", scratch / "out"]
    exported = run_json("export", *words, "--partial")
    missing = sum(len(gap["batches"]) for gap in exported["missing"])
    assert covered["missing"] == dashboard.get("releases/2", model=MODEL)["missing"] == missing > 0
    assert (covered["cells"], covered["complete"]) == (4 * 18, False)
    assert covered["advice"] == exported["verdict"][0]["advice"]
    assert dashboard.get("releases/2/coverage", model="another")["total"] == 0


def test_a_cancelled_campaign_tuned_nothing(own_dashboard, own_history):
    query(own_history, "UPDATE campaigns SET state = 'cancelled'")
    assert [model["tuned_at"] for model in own_dashboard.items("models")] == [None]


def test_a_cell_s_winners_are_kept_apart_by_device(dashboard, history):
    ((cell,),) = query(history, "SELECT min(cell) FROM report_entries WHERE release = 2")
    assert {w["device_model"] for w in dashboard.items(f"cells/{cell}/winners", device=DEVICE)} == {
        DEVICE
    }
    assert dashboard.items(f"cells/{cell}/winners", device="another") == []


def test_current_stands_for_a_release(own_dashboard, own_history):
    assert own_dashboard.get("releases/current")["release"] == 2
    assert own_dashboard.get("releases/current", device="h100")["release"] == 3
    run("rollback", 1, "--db", own_history)
    assert own_dashboard.items("releases/current/entries") == own_dashboard.items(
        "releases/1/entries"
    )
    last = own_dashboard.items("changes")[0]
    assert (last["action"], last["release"], last["previous"]) == ("rollback", 1, 2)
    assert "@" in last["actor"]


def test_a_comparison_names_what_changed_and_whom_it_hits(dashboard):
    (crossing,) = dashboard.get("compare/1/2")["environment_changes"]
    assert crossing["change"] == "mock 1 -> 2" and crossing["slower"] > 0
    assert crossing["models"] == [MODEL]


def test_campaigns_are_filtered_by_time(own_dashboard, own_history):
    old = "created_at = '2020-01-01 22:00Z', finished_at = '2020-01-02 02:00Z'"
    query(own_history, f"UPDATE campaigns SET {old} WHERE id = 1")

    def found(**period):
        return {each["campaign"] for each in own_dashboard.items("campaigns", **period)}

    assert found(since="2020-01-02", until="2020-01-03") == {1}
    assert found(until="2020-01-01T23:30:00+02:00") == set()
    assert found(since="2020-01-03") == found() - {1}


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("campaigns?since=yesterday", 400, "a date or a time"),
        ("cards/1?until=0001-01-01", 400, "a date or a time"),
        ("cards/1/activity?since=2020-01-02&until=2020-01-02", 400, "before until"),
        ("cards/99", 404, "no card 99"),
        ("releases/current?channel=none", 404, "has no release"),
        ("releases/current?device=none", 400, "none"),
        ("releases/1?channel=main", 400, "no parameter"),
    ],
)
def test_a_bad_question_is_answered_with_its_cause(dashboard, path, status, cause):
    reply = dashboard.request(f"/api/v1/{path}")
    assert reply.status == status and cause in reply.json["error"]
