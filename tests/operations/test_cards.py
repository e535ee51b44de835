"""One card: draining it, and its past."""

import csv
import io

from dashboard.server import serve
from harness import wait_until

BY_HOST = "SELECT host, count(*) FROM report_trials WHERE campaign = %s GROUP BY 1"


def test_a_drained_card_gets_no_work_until_it_is_brought_back(rack):
    rack.boot("north")
    rack.boot("south")
    assert "north/simulated-0" in rack.run("drain", "simulated-0", status=2).stderr
    assert "started again" in rack.run("drain", "--undo", "south", status=2).stderr
    assert rack.operate("drain", "south/simulated-0")[0]["card"] == "simulated-0"
    rack.boot("south")
    assert rack.cards()["south"]["state"] == "drained"
    rack.tune()
    assert dict(rack.sql(BY_HOST, 1)).keys() == {"north"}

    rack.operate("drain", "north/simulated-0")
    waiting = rack.submit(*rack.model, "--budget", 4, "--retune")
    wait_until(
        lambda: "--undo" in (rack.operate("status", waiting)[0]["progress"].get("blocked") or "")
    )
    rack.operate("drain", "--undo", "south/simulated-0")
    rack.operate("follow", waiting)
    assert dict(rack.sql(BY_HOST, waiting)).keys() == {"south"}
    with serve("--db", rack.database) as dashboard:
        (south,) = [each["card"] for each in dashboard.items("cards") if each["host"] == "south"]
        states = [each["state"] for each in dashboard.items(f"cards/{south}/events")]
    assert states[:2] == ["ready", "drained"] and "offline" in states


def test_a_card_s_past_outlasts_a_prune(rack):
    crash = {"do": "out_of_resources", "when": {"num_stages": 3}}
    rack.boot("north", trial_seconds=0.01, faults=[crash])
    rack.boot("south", trial_seconds=0.01, faults=[crash, {"do": "slow", "factor": 1.25}])
    rack.tune("--budget", 60, "--space", "num_stages=2,3")
    counted = dict(rack.sql(BY_HOST, 1))
    with serve("--db", rack.database) as dashboard:
        ids = {each["host"]: each["card"] for each in dashboard.items("cards")}
        cards = {host: dashboard.get(f"cards/{card}") for host, card in ids.items()}
        assert {host: card["trials"] for host, card in cards.items()} == counted
        assert round(cards["south"]["speed_against_peers"], 1) == 0.8
        for host, card in ids.items():
            steps = dashboard.items(f"cards/{card}/activity")
            assert sum(step["trials"] for step in steps) == counted[host]
            assert dashboard.get(f"cards/{card}/failures")["total"] == cards[host]["failures"]
        assert sum(card["failures"] for card in cards.values()) > 0

        table = dashboard.fetch("campaigns/1/trials", format="csv").body.decode()
        rows = list(csv.DictReader(io.StringIO(table)))
        assert len(rows) == sum(counted.values())
        assert {row["card"] for row in rows} == {str(card) for card in ids.values()}
        assert {"2", "3"} <= {row["config.num_stages"] for row in rows}

        assert rack.operate("prune", "--older-than", 0)["trials"] > 0
        left = rack.sql("SELECT task_id, ordinal FROM trials ORDER BY 1, 2")
        for offset in (0, 3, len(left) - 2, len(left) + 5):
            page = dashboard.get("campaigns/1/trials", offset=offset, limit=7)
            assert [(each["task"], each["ordinal"]) for each in page["items"]] == left[offset:][:7]
            assert page["total"] == len(left)
        path = f"cards/{ids['north']}"
        assert dashboard.get(path)["trials"] == counted["north"]
        assert dashboard.get(path, until="2020-01-01")["trials"] == 0
