"""A week of running a rack: from the first release, through an upgrade, to a prune."""

import json
import re

from dashboard.server import serve

GATE = ["--dry-run", "--fail-on", "slower,wrong"]
SLOWER = [{"do": "slow", "factor": 1.3, "when": {"batch": 16}}]
SHAPES = 4


def regressions(dashboard):
    text = dashboard.request("/metrics").body.decode()
    return re.findall(r'^tunefleet_regressions.*"main".*"slower"} (\d+)$', text, re.MULTILINE)


def test_a_week(rack):
    rack.boot("north")
    rack.boot("south")
    assert rack.tune("--channel", "staging") == 1
    assert rack.operate("promote", 1, "--to", "main")["release"] == 2
    files = {release: rack.exported(release) for release in (1, 2)}
    assert len(files[1]) == SHAPES and files[1] == files[2]
    assert rack.recheck(*GATE)[0] == {"1": []}

    # The new driver slows one batch size by 30%, and breaks one config of the release.
    ((broken, problem),) = rack.sql(
        "SELECT config, problem FROM report_entries WHERE release = 2 AND batch = 1 LIMIT 1"
    )
    wrong = {"do": "wrong", "when": {**broken, **problem, "batch": 1}}
    rack.boot("south", driver="2", faults=SLOWER)
    for _night in range(2):
        worse, _ = rack.recheck(*GATE, status=1)
        assert worse == {"1": [], "2": [(16, "slower")] * SHAPES}
    assert len(rack.operate("releases")) == 2
    assert rack.operate("export", *rack.model, "--out", rack.folder / "still")["stale"] == []
    with serve("--db", rack.database) as dashboard:
        assert regressions(dashboard) == [str(SHAPES)]
        found = dashboard.items("regressions")
    assert [round(each["ratio"], 1) for each in found] == [1.3] * SHAPES
    assert {(each["environment_change"], *each["models"]) for each in found} == {
        ("driver 1 -> 2", "tiny")
    }

    rack.boot("south", driver="2", faults=[wrong, *SLOWER])
    worse, retuned = rack.recheck()
    assert (1, "invalid") in worse["2"] and retuned["release"] == 3
    assert retuned["progress"]["environment"]["hosts"] == ["south"]
    files[3] = rack.exported(3)
    assert "(driver 1 -> 2)" in rack.run("diff", 2, 3).stdout
    # Publishing the slower times does not make them the standard; only the operator does.
    assert (16, "slower") in rack.recheck(*GATE, "--environment", "south", status=1)[0]["2"]
    assert rack.recheck(*GATE, "--environment", "driver=2", "--since", 3)[0] == {"2": []}

    # A look at the old driver does not make the new release stale.
    rack.recheck("--dry-run")
    rack.recheck("--dry-run", "--environment", "north")
    assert rack.operate("export", *rack.model, "--out", rack.folder / "fresh")["stale"] == []

    rack.operate("rollback", 2)
    rack.sql("UPDATE tasks SET finished_at = finished_at - interval '8 days'")
    before = rack.value("SELECT count(*) FROM trials")
    pruned = rack.operate("prune", "--older-than", 7)["trials"]
    assert before / 3 < pruned == before - rack.value("SELECT count(*) FROM trials")
    assert {release: rack.exported(release) for release in files} == files

    assert "wrong" in rack.run("export", "--out", rack.folder / "barred", status=1).stderr
    assert "found its entry" in rack.run("promote", 2, "--to", "edge", status=2).stderr
    # Even where the fault no longer shows, the config is not chosen again.
    rack.boot("south", driver="2", faults=SLOWER)
    rack.operate("drain", "north")
    release = rack.tune("--retune")
    chosen = "SELECT config FROM report_entries WHERE release = %s AND batch = 1 AND problem = %s"
    assert rack.value(chosen, release, json.dumps(problem)) != broken

    log = [line.split() for line in rack.run("releases", "--log").stdout.splitlines()[1:]]
    did = ["publish", "promote", "publish", "rollback", "publish"]
    assert [(line[0], line[5]) for line in log] == list(zip("12324", did, strict=True))
    assert all("@" in line[2] and line[3:5] == ["(key", "operator)"] for line in log)
