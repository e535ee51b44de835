"""`prune`, and what it must leave."""

import signal

import psycopg
import pytest
from harness import mock_script, run, run_json, wait_until

SHAPE = ["--shape", "256x256", "--batch-sizes", "1,16", "--budget", 40]
WRONG = mock_script(faults=[{"do": "wrong", "when": {"num_stages": 3}}])
TRIALS = "SELECT task_id, ordinal FROM trials WHERE "
RESTED_ON = TRIALS + "status = 'wrong' OR task_id IN (SELECT task_id FROM decisions"
RESTED_ON += " WHERE id IN (SELECT decision_id FROM entry_spans)) ORDER BY 1, 2"


@pytest.fixture
def prune(database):
    run("tune", *SHAPE, "--db", database, env=WRONG)
    return lambda days, *flags: run_json("prune", "--older-than", days, "--db", database, *flags)


def test_it_keeps_finals_wrong_results_and_each_cell_s_best(prune, sql, database):
    run("recheck", "--dry-run", "--db", database, env=WRONG)
    fastest = (
        "SELECT cell_id, min(time_us) FROM trials WHERE NOT final AND status = 'ok' GROUP BY 1"
    )
    kept, best, before = sql(RESTED_ON), dict(sql(fastest)), len(sql(TRIALS + "true"))
    assert prune(1) == {"trials": 0, "bytes": 0, "dry_run": False}
    planned = prune(0, "--dry-run")
    assert len(sql(TRIALS + "true")) == before and planned["bytes"] > 100 * planned["trials"] > 0
    assert prune(0) == planned | {"dry_run": False}
    assert (sql(RESTED_ON), dict(sql(fastest))) == (kept, best)
    assert len(sql(TRIALS + "true")) == before - planned["trials"] == len(kept) + 2 * 5
    assert prune(0)["trials"] == 0

    again = run_json("tune", *SHAPE, "--db", database, env=WRONG)
    assert (again["release"], again["progress"]["cells_reused"]) == (1, 2)
    assert run_json("tune", *SHAPE, "--retune", "--db", database, env=WRONG)["state"] == "done"


@pytest.mark.parametrize("state", ["running", "paused"])
def test_an_unfinished_campaign_keeps_the_trials_that_it_goes_on_from(prune, sql, state):
    columns = "name, request_hash, request, channel"
    sql(f"INSERT INTO campaigns ({columns}, state) SELECT {columns}, %s FROM campaigns", state)
    assert prune(0)["trials"] == 0


def test_a_killed_prune_loses_nothing_and_the_next_does_the_rest(prune, sql, database, spawn):
    sizes = ",".join(map(str, range(20, 40)))
    run("tune", *SHAPE, "--batch-sizes", sizes, "--db", database, env=WRONG)
    kept, total = sql(RESTED_ON), prune(0, "--dry-run")["trials"]
    with psycopg.connect(database) as blocker:
        blocker.execute("SELECT FROM trials WHERE cell_id > 16 FOR UPDATE")
        process = spawn("prune", "--older-than", 0, "--db", database)
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        waiting += " AND datname = current_database()"
        wait_until(lambda: sql(waiting))
        process.send_signal(signal.SIGKILL)
        process.wait()
        assert 0 < prune(0, "--dry-run")["trials"] < total
    prune(0)
    assert sql(RESTED_ON) == kept and prune(0, "--dry-run")["trials"] == 0


def test_it_needs_an_age(database):
    assert "--older-than DAYS" in run("prune", "--db", database, status=2).stderr
