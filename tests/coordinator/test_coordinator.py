"""The coordinator and its commands, with real workers on the mock runner."""

import json
import signal

import pytest
from cluster import Cluster
from harness import MOCK, mock_script, run, run_json, wait_until
from postgres import Postgres

SMALL = ("--shape", "512x512", "--batch-sizes", "1,64", "--budget", 6)
# Slow enough for a test to step in.
HELD = {"faults": [{"do": "sleep", "seconds": 0.3}]}


class Site(Cluster):
    """The mock's script is a file, which a test can change while workers run."""

    def script(self, **script):
        (self.folder / "next.json").write_text(json.dumps(script))
        (self.folder / "next.json").replace(self.folder / "script.json")

    def add_worker(self, host, *flags, **script):
        env = (
            mock_script(**script)
            if script
            else {**MOCK, "MOCK_RUNNER": self.folder / "script.json"}
        )
        return self.start_worker(host, "--compile-slots", 1, *flags, env=env)

    def status(self, campaign):
        return run_json("status", campaign, "--db", self.database)[0]

    def finish(self, campaign, state="done"):
        ended = "SELECT finished_at FROM campaigns WHERE id = %s"
        wait_until(lambda: self.value(ended, campaign))
        status = self.status(campaign)
        assert status["state"] == state, status
        return status

    def await_trials(self, count=1):
        wait_until(lambda: self.value("SELECT count(*) FROM trials") >= count)

    def await_blocked(self, campaign, words):
        blocked = "SELECT coalesce(progress->>'blocked', '') FROM campaigns WHERE id = %s"
        wait_until(lambda: words in self.value(blocked, campaign), what=words)


@pytest.fixture
def site(scratch, database):
    with Site(scratch, database) as site:
        site.script()
        site.coordinator = site.start_coordinator()
        site.coordinator.wait_for("listening on")
        yield site


def timed_twice(site):
    return site.sql("""SELECT cell_id, config_id FROM trials JOIN tasks ON id = task_id
                       WHERE NOT tasks.final AND NOT calibration
                       GROUP BY 1, 2 HAVING count(*) > 1""")


def test_a_campaign_says_why_it_waits_and_its_work_is_reused(site):
    campaign = site.submit(*SMALL, "--name", "it's <mine>")
    site.await_blocked(campaign, "no worker is connected")
    table = run("status", "--db", site.database).stdout
    assert "it's <mine>" in table
    assert "Campaign 1 is waiting: no worker is connected" in table
    assert site.submit(*SMALL) == campaign

    site.add_worker("alpha")
    status = site.finish(campaign)
    assert (status["release"], status["changed"]) == (1, True)
    assert status["progress"]["cells_done"] == 2
    assert status["progress"]["trials"] == site.value("SELECT count(*) FROM trials")

    again = site.finish(site.submit(*SMALL))
    assert (again["release"], again["changed"]) == (1, False)
    assert (again["progress"]["cells_reused"], again["progress"]["trials"]) == (2, 0)
    wider = site.finish(site.submit(*SMALL, "--batch-sizes", "1,64,128"))["progress"]
    assert (wider["cells_reused"], wider["cells_done"]) == (2, 3)
    for change in (["--seed", 1], ["--retune"]):
        assert site.finish(site.submit(*SMALL, *change))["progress"]["cells_reused"] == 0

    other = site.submit(*SMALL, "--device", "B70")
    site.await_blocked(other, "its card is Simulated card, not B70")
    site.await_blocked(site.submit(*SMALL, "--pool", "night"), "no worker of pool night")
    site.coordinator.kill()
    wait_until(lambda: site.status(other)["progress"]["blocked"] == "no coordinator is running")
    assert run_json("workers", "--db", site.database) == []


def test_a_cancelled_campaign_publishes_nothing_and_its_trials_are_taken_up(site):
    site.script(**HELD)
    site.add_worker("alpha")
    campaign = site.submit(*SMALL, "--budget", 12)
    site.await_trials()
    assert site.operate("cancel", campaign)["state"] == "cancelled"
    wait_until(lambda: not site.sql("SELECT FROM tasks WHERE state = 'leased'"))
    assert site.sql("SELECT FROM releases") == []

    site.script()
    second = site.submit(*SMALL, "--budget", 12)
    assert site.finish(second)["progress"]["binaries"] == 12
    assert timed_twice(site) == []
    for number, cause in [(second, "has ended already"), (99, "no campaign 99"), ("x", "number")]:
        assert cause in run("cancel", number, "--db", site.database, status=2).stderr


def test_workers_are_listed_and_drained_while_the_others_go_on(site):
    site.script(**HELD)
    alpha, _ = site.add_worker("alpha"), site.add_worker("beta")
    campaign = site.submit(*SMALL)
    wait_until(lambda: site.value("SELECT count(DISTINCT card_id) FROM tasks") == 2)
    workers = site.operate("workers")
    assert [(w["host"], w["key"], w["cards"][0]["state"]) for w in workers] == [
        ("alpha", "worker", "ready"),
        ("beta", "worker", "ready"),
    ]
    assert "Simulated card" in run("workers", "--db", site.database).stdout
    assert site.operate("drain", "alpha") == [{"worker": workers[0]["worker"], "host": "alpha"}]
    assert alpha.wait(120) == 0
    site.script()
    site.finish(campaign)
    assert [worker["host"] for worker in site.operate("workers")] == ["beta"]
    assert "no worker has" in run("drain", "gamma", "--db", site.database, status=2).stderr


def test_a_second_coordinator_waits_and_takes_over_from_one_that_drains(site):
    site.script(**HELD)
    site.add_worker("alpha")
    second = site.start_coordinator()
    second.wait_for("waiting for it to end")
    campaign = site.submit(*SMALL, "--budget", 12)
    site.await_trials()
    assert "listening on" not in second.log
    site.coordinator.send_signal(signal.SIGTERM)
    site.coordinator.wait_for("draining")
    site.script()
    assert site.coordinator.wait(120) == 0
    assert site.finish(campaign)["progress"]["binaries"] == 12
    assert "campaign 1 ended" in second.log
    assert timed_twice(site) == []


def test_a_campaign_outlives_its_database(scratch):
    server = Postgres()
    try:
        with Site(scratch, server.new_database()) as site:
            site.script(**HELD)
            coordinator = site.start_coordinator()
            site.add_worker("alpha")
            campaign = site.submit(*SMALL, "--budget", 12)
            site.await_trials()
            server.stop()
            coordinator.wait_for("cannot reach the database")
            asking = site.start_operator("status")
            assert asking.wait(120) == 1
            assert "cannot reach the database" in asking.log
            site.script()
            server.start()
            site.finish(campaign)
            assert timed_twice(site) == []
    finally:
        server.remove()


def test_unlike_workers_never_share_a_campaign(site):
    old = site.add_worker("old", version="1", **HELD)
    campaign = site.submit(*SMALL)
    site.await_trials()
    site.add_worker("new", version="2")
    wait_until(lambda: site.value("SELECT count(*) FROM cards WHERE state = 'ready'") == 2)
    old.send_signal(signal.SIGINT)
    site.await_blocked(campaign, "mock is 2, not 1")
    assert site.value("SELECT count(DISTINCT card_id) FROM tasks") == 1

    assert site.submit(*SMALL) == campaign
    site.finish(campaign)
    toolchains = """SELECT DISTINCT details->'toolchain'->>'mock' FROM decisions
                    JOIN environments v ON v.id = environment_id"""
    assert site.sql(toolchains) == [("2",)]


def test_finals_decide(site):
    """Each campaign has a shape of its own, so that none meets another's entry."""
    site.add_worker("alpha")

    def decide(shape, *faults, state="done"):
        site.script(vendor=True, faults=faults)
        campaign = site.submit("--shape", shape, "--batch-sizes", 16, "--search", "exhaustive")
        status = site.finish(campaign, state)
        rows = site.sql(
            """SELECT to_jsonb(d) || jsonb_build_object('config', config) FROM decisions d
               JOIN configs g ON g.id = config_id JOIN jobs j ON j.id = job_id
               WHERE campaign_id = %s""",
            campaign,
        )
        return rows[0][0] if rows else status

    plain = decide("512x512")
    assert (plain["origin"], plain["ragged_batch"]) == ("search", 15)
    assert plain["low_us"] <= plain["time_us"] <= plain["high_us"] < plain["default_us"]
    assert plain["eager_us"] > plain["time_us"]
    assert plain["vendor_us"] > 0

    best = plain["config"]["BLOCK_SIZE_M"]
    ragged = {"do": "slow", "factor": 3, "when": {"batch": 15, "BLOCK_SIZE_M": best}}
    assert decide("640x512", ragged)["config"]["BLOCK_SIZE_M"] != best
    wrong = {"do": "wrong", "when": {"batch": 15, "BLOCK_SIZE_M": best}}
    assert decide("768x512", wrong)["config"]["BLOCK_SIZE_M"] != best

    fast = {
        "do": "slow",
        "factor": 0.3,
        "when": {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 128, "GROUP_SIZE_M": 32},
    }
    assert decide("896x512", fast)["origin"] == "default"
    assert site.value("SELECT count(*) FROM release_entries WHERE release = 4") == 4

    failed = decide("1024x512", {"do": "wrong"}, state="failed")
    assert "no valid config" in failed["message"]
    assert site.value("SELECT release FROM channels") == 4


def test_earlier_winners_and_imports_are_tried_first_and_measured_afresh(site, scratch):
    site.add_worker("alpha")
    cell = ("--batch-sizes", 16)
    site.finish(site.submit("--shape", "512x512", *cell, "--search", "exhaustive"))
    site.finish(site.submit("--shape", "640x512", *cell, "--budget", 6))
    tried = site.sql("SELECT config_id FROM trials WHERE job_id = 2 ORDER BY task_id LIMIT 2")
    assert site.sql("SELECT config_id FROM decisions WHERE job_id = 1")[0] in tried

    poor = {"BLOCK_SIZE_M": 256, "BLOCK_SIZE_N": 256, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1}
    name = "N=768,K=512,device_name=Simulated_card,dtype=fp8_w8a8,block_shape=[128,128].json"
    (scratch / name).write_text(json.dumps({"16": {**poor, "num_warps": 4, "num_stages": 2}}))
    site.operate("import", scratch / name)
    site.finish(site.submit("--shape", "768x512", *cell, "--budget", 6))
    latest = "SELECT origin, current_us > time_us FROM decisions ORDER BY id DESC LIMIT 1"
    assert site.sql(latest) == [("search", True)]


def test_a_time_limit_ends_a_campaign_that_nobody_serves(site):
    status = site.finish(site.submit(*SMALL, "--time-limit", 1), "failed")
    assert "time limit" in status["message"]
    assert "no worker is connected" in status["message"]
