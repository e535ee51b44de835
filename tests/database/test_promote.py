"""Staged releases, and the times that an import of our own export keeps."""

import json

from database.store import cell, config, contents, dense, dense_name, vllm_bytes
from harness import run, run_json


def entries(release):
    files = run_json("report", "--release", release)["files"]
    return {(f["problem"]["N"], e["batch"]): e["config"] for f in files for e in f["entries"]}


def test_promoted_entries_replace_the_channel_s_own_and_a_rollback_undoes_it(store, out):
    store.release(cell(), cell(batch=8), cell(dense(128)))
    store.release(cell(winner=config(32)), cell(dense(256)), channel="staging")
    said = run("promote", 2, "--to", "main").stdout
    assert "Release 3 is now current" in said and "`tunefleet rollback 1` undoes it" in said
    assert entries(3) == entries(1) | entries(2) and len(entries(3)) == 4
    assert "nothing new" in run("promote", 2, "--to", "main").stdout
    run("export", "--out", out)
    assert (out / dense_name()).read_bytes() == vllm_bytes({1: config(32), 8: config()})

    run("rollback", 1)
    run("export", "--out", out)
    assert (out / dense_name()).read_bytes() == vllm_bytes({1: config(), 8: config()})
    assert [each["current"] for each in run_json("releases")] == [True, True, False]
    assert run_json("promote", 2, "--to", "main")["release"] == 4 and entries(4) == entries(3)


def test_a_new_channel_gets_the_same_bytes_and_the_models(store, scratch):
    uses = [{"model": "tiny", "tp": 1, "layer": "o_proj", "count": 2}]
    store.release(cell(uses=uses), channel="staging", models=[{"name": "tiny", "tp": 1}])
    (scratch / dense_name(128)).write_bytes(vllm_bytes({4: config()}))
    run("import", scratch / dense_name(128), "--channel", "staging")
    assert run_json("promote", 2, "--to", "it's; live")["previous"] is None
    for release in (2, 3):
        run("export", "--release", release, "--out", scratch / f"{release}")
    assert contents(scratch / "2") == contents(scratch / "3") and len(contents(scratch / "3")) == 2
    assert [each["model"] for each in run_json("report", "--release", 3)["verdict"]][0] == "tiny"


def test_what_was_not_measured_never_replaces_what_was(store, scratch):
    store.release(cell())
    (scratch / dense_name()).write_bytes(vllm_bytes({1: config(64)}))
    run("import", scratch / dense_name(), "--channel", "imports")
    assert run_json("promote", 2, "--to", "main")["entries"] == 0
    store.release(cell(winner=config(32)), channel="mock", simulated=True)
    assert "is simulated" in run("promote", 3, "--to", "main", status=2).stderr


def test_a_promotion_that_cannot_be_is_refused(store):
    store.release(cell())
    assert "rollback 1" in run("promote", 1, "--to", "main", status=2).stderr
    assert "no release 9" in run("promote", 9, "--to", "edge", status=2).stderr
    assert "--to main" in run("promote", 1, status=2).stderr
    assert "1 to 64 bytes" in run("promote", 1, "--to", "x" * 65, status=2).stderr
    assert len(run_json("releases")) == 1


def test_our_own_export_is_imported_with_its_times_and_their_source(store, postgres, scratch):
    store.release(cell(time_us=12.5), cell(dense(128)))
    run("export", "--out", scratch / "first")
    (scratch / "first" / dense_name(128)).write_bytes(vllm_bytes({1: config(64)}))
    for source, copy in (("first", "second"), ("second", "third")):
        other = ["--db", postgres.new_database()]
        assert "keep the times" in run("import", scratch / source, *other).stdout
        files = run_json("report", *other)["files"]
        found = {f["problem"]["N"]: f["entries"][0] for f in files}
        times = found[576]["imported"]
        assert (times["time_us"], times["default_us"], found[576]["measured"]) == (12.5, 20, False)
        assert (
            times["source"].startswith("release 1 of database ") and "triton=3.6" in times["source"]
        )
        assert "imported" not in found[128], "an edited file is not the one that was timed"
        assert "12.5 us in release 1 of database" in run("report", *other).stdout
        run("export", *other, "--out", scratch / copy)
    manifest = scratch / "third" / "tunefleet-manifest.json"
    assert (
        json.loads(manifest.read_text())["files"][dense_name()]["entries"][0]["imported"] == times
    )

    manifest.write_text("{")
    done = run("import", scratch / "third", "--db", postgres.new_database())
    assert "imported without times" in done.stderr and "keep the times" not in done.stdout


def test_a_promotion_brings_its_environment_and_a_rollback_takes_it_back(store):
    def stale():
        files = run_json("report")["files"]
        return [f["problem"]["N"] for f in files if f["entries"][0].get("stale")]

    store.release(cell(), cell(dense(128)))
    store.release(cell(), channel="staging", triton="3.7")
    assert stale() == []
    run("promote", 2, "--to", "main")
    assert stale() == [128]
    run("rollback", 1)
    assert stale() == []


def test_the_suggested_export_names_the_target_channel_alone(store):
    store.release(cell(), channel="staging")
    said = run("promote", 1, "--channel", "staging", "--to", "live").stdout
    assert "    tunefleet export --channel live --release 2 --out DIR\n" in said
