import csv
import io
import json

from cluster import Cluster
from database.store import (
    B70,
    H100,
    MANIFEST,
    cell,
    config,
    contents,
    dense,
    dense_name,
    vllm_bytes,
)
from harness import run, run_json, wait_until

SHAPE = ("--shape", "576x2048")


def current(*flags):
    return [row["release"] for row in run_json("releases", *flags) if row["current"]]


def test_an_empty_database_says_what_to_do(store, out):
    assert run_json("releases") == []
    assert "no release yet" in run("export", "--out", out, status=1).stderr
    assert "no release yet" in run("report", status=1).stderr
    for words in (
        ["rollback", "1"],
        ["diff", "1", "2"],
        ["export", "--release", "1", "--out", out],
    ):
        assert "no release 1" in run(*words, status=2).stderr
    assert "no release's number" in run("rollback", "latest", status=2).stderr


def test_a_partial_campaign_drops_no_entry(store, out):
    store.release(cell(batch=1), cell(batch=16), cell(dense(4096, 512)))
    assert store.release(cell(batch=16, winner=config(32))) == 2
    run("export", "--out", out)
    assert contents(out) == {
        dense_name(): vllm_bytes({1: config(), 16: config(32)}),
        dense_name(4096, 512): vllm_bytes({1: config()}),
    }


def test_a_campaign_that_changes_nothing_makes_no_release(store):
    first = store.campaign(cell())
    assert store.publish(first) == store.publish(first) == 1
    assert store.release(cell(time_us=9.9)) == store.release() == 1


def test_two_campaigns_that_finish_together_both_land(store, sql, out):
    """GPUs that each wrote the whole file left only the last one's batch sizes."""
    campaigns = [store.campaign(cell(batch=batch)) for batch in (1, 16)]
    with store.connection.transaction():
        store.connection.execute("SELECT pg_advisory_xact_lock(hashtext('tunefleet publish'))")
        racers = [store.start_publishing(campaign) for campaign in campaigns]
        wait_until(lambda: sql("SELECT count(*) FROM pg_locks WHERE NOT granted") == [(2,)])
    assert sorted(int(racer.communicate()[0]) for racer in racers) == [1, 2]
    run("export", "--out", out)
    assert contents(out) == {dense_name(): vllm_bytes({1: config(), 16: config()})}


def test_a_rollback_is_recorded_and_destroys_nothing(store, scratch):
    store.release(cell())
    run("export", "--out", scratch / "first")
    second = store.campaign(cell(winner=config(32)), cell(batch=16))
    store.publish(second)
    run("export", "--out", scratch / "second")

    assert run_json("rollback", 1)["previous"] == 2
    assert "current already" in run("rollback", 1).stdout
    assert [change["action"] for change in run_json("releases")[0]["made_current"]] == [
        "publish",
        "rollback",
    ]
    assert "made current by a rollback" in run("releases").stdout
    assert store.publish(second) == 1, "a restarted coordinator must not undo the rollback"

    assert store.release(cell(dense(64, 128)), triton="3.7") == 3
    assert run_json("releases")[2]["parent"] == 1
    for number, name in enumerate(["first", "second"], 1):
        run("export", "--release", number, "--out", scratch / f"later{number}")
        assert contents(scratch / f"later{number}", "*") == contents(scratch / name, "*")


def test_each_channel_and_device_has_its_own_current_release(store, out):
    store.release(cell())
    store.release(cell(winner=config(32)), channel="next")
    store.release(cell(), device=H100)
    assert current() == [1, 2, 3]
    assert current("--channel", "main", "--device", "b70") == [1]
    refusal = run("export", "--out", out, status=2).stderr
    assert B70 in refusal and H100 in refusal
    run("export", "--channel", "next", "--out", out)
    assert contents(out) == {dense_name(): vllm_bytes({1: config(32)})}
    assert "belongs to" in run("rollback", 2, "--channel", "main", status=2).stderr
    assert "belongs to" in run("rollback", 3, "--device", "b70", status=2).stderr


def test_diff_gives_the_times_before_and_after(store):
    store.release(cell(batch=1), cell(batch=2))
    store.release(cell(batch=2, winner=config(32), time_us=8.0), cell(batch=4))
    diff = run_json("diff", 1, 2)
    assert diff["unchanged"] == 1
    changed, added = diff["changes"]
    assert (changed["before"]["time_us"], changed["after"]["time_us"]) == (10, 8)
    assert (added["batch"], added["change"], added["before"]) == (4, "added", None)
    table = run("diff", 1, 2).stdout
    assert "1.25x" in table and "BLOCK_SIZE_M=16->32" in table
    assert run_json("diff", 2, 1)["changes"][1]["change"] == "removed"


def test_a_change_across_environments_is_marked_with_its_cause_and_its_models(store):
    uses = [{"model": "tiny", "tp": 1, "layer": "o_proj", "count": 2}]
    store.release(cell(uses=uses, notes={"vllm_version": "0.34"}))
    slower = {"time_us": 20.0, "low_us": 19.9, "high_us": 20.1, "notes": {"vllm_version": "0.35"}}
    store.release(cell(**slower), triton="3.7")
    table = run("diff", 1, 2).stdout
    assert "remeasured" in table and "0.50x*" in table
    assert "(triton 3.6 -> 3.7, vLLM 0.34 -> 0.35), and 1 got slower. That hits tiny." in table
    (change,) = run_json("diff", 1, 2)["changes"]
    assert (change["comparable"], change["verdict"], change["models"]) == (
        False,
        "slower",
        ["tiny"],
    )


def test_a_file_never_mixes_kernel_sources(store, out):
    store.release(cell(batch=1), cell(batch=16))
    store.release(cell(batch=1, winner=config(32)), source="second")
    summary = run_json("export", "--out", out)
    assert contents(out) == {dense_name(): vllm_bytes({1: config(32)})}
    assert [(gap["batches"], gap["reason"]) for gap in summary["missing"]] == [
        ([16], "tuned for another kernel source")
    ]
    assert run_json("releases")[1]["entries"] == 2


def test_a_simulation_never_displaces_a_measurement(store):
    store.release(cell())
    assert store.release(cell(winner=config(32)), cell(batch=2), simulated=True) == 1


def test_the_manifest_leads_to_the_trials(store, sql, out):
    store.release(cell(time_us=12.5))
    run("export", "--out", out)
    manifest = json.loads((out / MANIFEST).read_text())
    record = manifest["files"][dense_name()]
    assert (record["release"], record["problem"]) == (1, dense())
    (entry,) = record["entries"]
    assert manifest["environments"][entry["environment"]]["toolchain"] == {"triton": "3.6"}
    assert sql("SELECT time_us FROM trials WHERE task_id = %s", entry["task"]) == [(12.5,)]


def test_history_as_a_table_json_and_csv(store, sql):
    store.release(cell(), cell(batch=2), cell(dense(64, 128)))
    store.release(cell(winner=config(32), time_us=8.0))
    message = '=HYPERLINK("x"), and\na second line'
    sql("UPDATE trials SET message = %s", message)
    one_cell = ("history", *SHAPE, "--batch-sizes", 1)

    history = run_json(*one_cell)
    assert [(row["time_us"], row["releases"]) for row in history["winners"]] == [
        (10, [1]),
        (8, [2]),
    ]
    assert [row["samples_us"] for row in history["trials"]] == [[10, 10], [8, 8]]

    rows = list(csv.DictReader(io.StringIO(run(*one_cell, "--csv").stdout)))
    assert [row["kind"] for row in rows] == ["winner", "winner", "trial", "trial"]
    assert (rows[3]["samples_us"], rows[3]["message"]) == ("8 8", "'" + message)

    table = run("history", *SHAPE, "--limit", 1)
    assert table.stdout.count("BLOCK_SIZE_M=") == 3 + 1 and "newest 1 trial" in table.stderr
    assert "nothing is stored" in run("history", "--shape", "1x128", status=1).stderr
    assert "say which cells" in run("history", status=2).stderr


def test_an_overtaken_campaign_replaces_only_what_it_beats(store, out):
    early = store.campaign(cell(batch=1, time_us=12.0), cell(batch=2, time_us=8.0))
    store.release(cell(batch=1, winner=config(32)), cell(batch=2, winner=config(32)))
    store.publish(early)
    run("export", "--out", out)
    assert contents(out) == {dense_name(): vllm_bytes({1: config(32), 2: config()})}


def test_a_recheck_that_ends_after_a_rollback_does_not_undo_it(store, sql, out):
    store.release(cell(batch=1), cell(batch=2))
    regretted = cell(batch=1, winner=config(32), time_us=8.0), cell(batch=4)
    store.release(*regretted)
    recheck = store.campaign(*regretted, cell(batch=2, winner=config(128)), triton="3.7")
    sql("""UPDATE campaigns SET request = '{"release": 2}' WHERE id = %s""", recheck)
    run("rollback", 1)
    store.publish(recheck)
    run("export", "--out", out)
    assert contents(out) == {dense_name(): vllm_bytes({1: config(), 2: config(128)})}


def test_a_release_stores_only_what_changed(store, sql):
    store.release(*(cell(dense(128 * n), batch) for n in range(1, 6) for batch in (1, 8)))
    stored = "SELECT (SELECT count(*) FROM entry_spans), (SELECT count(*) FROM files)"
    assert sql(stored) == [(10, 5)]
    store.release(cell(dense(128), winner=config(32)))
    assert sql(stored) == [(11, 6)] and run_json("releases")[1]["entries"] == 10


def test_work_on_one_shape_reads_no_other(store, sql, database, scratch, out, monkeypatch):
    store.release(cell(dense(128)), cell(dense(256)))
    sql("UPDATE files SET content = repeat(' ', 80000000) WHERE name = %s", dense_name(256))
    monkeypatch.delenv("TUNEFLEET_DB")
    with Cluster(scratch, database) as cluster:
        cluster.start_coordinator().wait_for("listening on")
        cluster.operate("export", "--shape", "128x2048", "--batch-sizes", 1, "--out", out)
        assert list(contents(out)) == [dense_name(128)]
        assert cluster.start_operator("export", "--out", out).wait(120) != 0, (
            "no answer is so large"
        )
