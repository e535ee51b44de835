"""Releases that real campaigns make, on the mock runner."""

import json
import subprocess

import pytest
from database.store import MANIFEST, config, contents, dense_name, vllm_bytes
from harness import MOCK, mock_script, run, run_json
from postgres import PROGRAMS

FIRST = ("--shape", "576x2048", "--batch-sizes", "1,16")
QUICK = ("--budget", 8)


@pytest.mark.unmigrated
def test_a_rollback_and_a_restored_dump_export_the_first_bytes(scratch, state, out, database):
    place = ("--state", state)
    run("tune", *FIRST, *QUICK, *place, "--out", out, env=MOCK)
    first = contents(out, "*")
    more = ("--shape", "576x2048", "--shape", "4096x512", "--batch-sizes", "64")
    run("tune", *more, *QUICK, *place, "--out", out, env=MOCK)
    second = contents(out, "*")
    assert sorted(list(json.loads(file)) for file in contents(out).values()) == [
        ["1", "16", "64"],
        ["64"],
    ]

    run("rollback", 1, *place)
    for folder in (out, scratch / "fresh"):
        run("export", *place, "--out", folder)
        assert contents(folder, "*") == first

    dump = scratch / "dump.sql"
    run("database", *place, "--", "pg_dump", "--no-owner", "--file", dump)
    restore = [PROGRAMS / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f", dump, database]
    subprocess.run(restore, check=True, stdout=subprocess.DEVNULL)
    for flags, expected in [((), first), (("--release", 2), second)]:
        folder = scratch / f"restored{len(flags)}"
        run("export", "--db", database, *flags, "--out", folder)
        assert contents(folder, "*") == expected


def test_every_command_works_through_a_coordinator(scratch, database, spawn, out):
    endpoint = f"ipc://{scratch}/coordinator"
    spawn("coordinator", "--db", database, "--listen", endpoint).wait_for("listening on")
    remote = ("--coordinator", endpoint)
    spawn("worker", *remote, "--state", scratch / "worker", env=MOCK)
    tunes = [
        spawn("tune", *remote, *QUICK, "--shape", "576x2048", "--batch-sizes", batch, "--out", out)
        for batch in (1, 16)
    ]
    assert [tune.wait() for tune in tunes] == [0, 0]
    (file,) = contents(out).values()
    assert list(json.loads(file)) == ["1", "16"]

    path = scratch / dense_name()
    path.write_bytes(vllm_bytes({1: config()}))
    assert run_json("import", path, *remote, "--channel", "old")["devices"][0]["release"] == 3
    for words in [
        ("releases",),
        ("diff", 1, 2),
        ("history", *FIRST),
        ("report",),
        ("export", *FIRST, "--out", out),
    ]:
        assert run_json(*words, *remote) == run_json(*words, "--db", database)
    assert run_json("rollback", 1, *remote)["previous"] == 2
    assert "no release 9" in run("diff", 1, 9, *remote, status=2).stderr


def test_a_partial_campaign_exports_what_it_validated_and_says_what_is_missing(database, out):
    """A failure after four batch sizes lost them all."""
    broken = {"op": "inputs", "do": "out_of_memory", "when": {"batch": 16}}
    tune = ("tune", *FIRST, *QUICK, "--db", database)
    done = run(*tune, "--out", out, env=mock_script(faults=[broken]), status=1)
    (file,) = contents(out).values()
    assert list(json.loads(file)) == ["1"] and (out / MANIFEST).exists()
    assert "missing" in done.stdout and "tunefleet tune --shape 576x2048" in done.stdout

    assert "tunefleet export --shape 576x2048" in run(*tune, env=MOCK).stdout
    assert run_json("export", *FIRST, "--db", database, "--out", out)["missing"] == []
