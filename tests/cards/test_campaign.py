"""A campaign on two hosts with two test-driver cards each, through every fault of a real rack."""

import json

import pytest
from cards.fake_cards import LOADERS, card_uuid, driver_environment, reaches_sysman
from cluster import Cluster
from harness import wait_until
from native.protocol import PLANTED

FAULTS = {"north": "0:hang,0:throttle,0:wrap,1:broken", "south": "0:lost,0:denied,1:hot"}
WIDTHS = (16, 32, 48)
BATCHES = (1, 2, 3, 4, 6, 8)
UNKNOWN = (None, None, None, False)
# Host, card: clock, temperature, throttling, disturbed.
READINGS = {
    ("north", card_uuid(0), 2000, 50, "none", False),
    ("south", card_uuid(0), *UNKNOWN),
    ("south", card_uuid(1), 2001, 51, "thermal", True),
}
WITHOUT_SYSMAN = {(host, card, *UNKNOWN) for host, card, *_ in READINGS}


def cards_in(cluster, state):
    return cluster.sql("SELECT host, uuid FROM cards WHERE state = %s", state)


def readings(cluster):
    return set(
        cluster.sql(
            "SELECT host, uuid, t.clock_mhz, t.temperature_c, t.throttle, disturbed FROM trials t "
            "JOIN tasks ON tasks.id = task_id JOIN cards ON cards.id = card_id WHERE time_us > 0"
        )
    )


def tune_and_check(cluster, out):
    status = cluster.operate(
        *("tune", "--kernel", PLANTED, "--retune", "--out", out),
        *(f"--shape={n}x128" for n in WIDTHS),
        *("--batch-sizes", ",".join(map(str, BATCHES))),
        *("--search=exhaustive", "--space=FLAW=slow,wrong_element"),
    )
    assert status["state"] == "done"
    assert status["progress"]["cells_done"] == len(WIDTHS) * len(BATCHES)
    files = json.loads((out / "tunefleet-manifest.json").read_text())["files"]
    assert len(files) == len(WIDTHS)
    for name, file in files.items():
        assert file["simulated"]
        assert all(entry["error"] < 2e-2 for entry in file["entries"])
        assert json.loads((out / name).read_text()) == {str(m): {"FLAW": "slow"} for m in BATCHES}


@pytest.mark.parametrize("loader", LOADERS)
def test_every_cell_is_validated_through_faults(scratch, database, loader):
    with Cluster(scratch, database) as cluster:
        cluster.start_coordinator().wait_for("listening on")
        for host, faults in FAULTS.items():
            (scratch / host).mkdir()
            env = driver_environment(scratch / host, cards=2, faults=faults, loader=loader)
            cluster.start_worker(host, "--allow-kernel-code", "--compile-slots=1", env=env)
        wait_until(lambda: len(cards_in(cluster, "ready")) == 4)

        # On a loaded machine a card can be too late for one short campaign.
        for attempt in range(5):
            tune_and_check(cluster, scratch / f"out{attempt}")
            if len(readings(cluster)) >= 3 and (scratch / "north/faults/1.broken").exists():
                break
        assert wait_until(lambda: cards_in(cluster, "quarantined")) == [("north", card_uuid(1))]
        assert readings(cluster) == (READINGS if reaches_sysman(loader) else WITHOUT_SYSMAN)
        # No fault of a card was blamed on a config, and no time is that of a wrapped timer.
        statuses = cluster.sql("SELECT DISTINCT status FROM trials WHERE config_id IS NOT NULL")
        assert set(statuses) == {("ok",), ("wrong",)}
        assert cluster.value("SELECT max(time_us) FROM trials") < 60e6
        assert "hang on card" in cluster.logs("worker")

    struck = {f"{path.parts[-3]} {path.name}" for path in scratch.glob("*/faults/*")}
    assert {"north 0.hang", "north 0.wrap", "south 0.lost"} <= struck
    assert ({"north 0.throttle", "south 0.denied"} <= struck) == reaches_sysman(loader)
