"""`--plugin` from `tune` to the files, on the mock runner."""

import json
import os
import subprocess
import sys

import pytest
from dashboard.server import serve
from harness import MOCK, run, run_json
from models.samples import built_in, save
from prove.serving import StandIn

OWN, TRITON = "triton-fp8-gemm", "vllm-fp8-gemm"
TARGETS = ["--shape", "256x256", "--batch-sizes", "1,16,128"]
METADATA = "tunefleet_plugin-1.dist-info"


def card(race, **script):
    script = {"race": race, "simulated": False, "stock": {"factor": 0.5}, **script}
    python = MOCK["TUNEFLEET_PYTHON"]
    return {"TRITON_INTERPRET": 1, "TUNEFLEET_PYTHON": python, "MOCK_RUNNER": json.dumps(script)}


@pytest.fixture
def tune(database, scratch):
    def campaign(race, *flags, targets=TARGETS, status=0, **script):
        env = card(race, log=str(scratch / "requests"), **script)
        words = ["--plugin", "--db", database, "--budget", 4, "--out", scratch / "out", *flags]
        return run("tune", *targets, *words, env=env, status=status)

    return campaign


def table_path(site):
    (path,) = (site / "tunefleet_plugin").glob("choices=*.json")
    return path


def choices(site):
    """What leaves stock, by key."""
    entries = json.loads(table_path(site).read_text())["entries"]
    return {e["to"]: e["choice"] for e in entries if e["choice"] != {"implementation": "stock"}}


def names(site):
    return {key: choice["implementation"] for key, choice in choices(site).items()}


def test_each_size_gets_the_fastest_implementation_and_its_tuned_config(tune, scratch, database):
    race = {OWN: {"time": 0.7}, TRITON: {"time": 0.9}, "stock": {"ragged": 2, "padded": 0.8}}
    done = tune(race)
    found = choices(scratch / "out")
    assert names(scratch / "out") == {1: OWN, 15: OWN, 16: OWN, 127: "stock", 128: TRITON}
    assert found[127] == {"implementation": "stock", "pad": 4}
    files = run_json("report", "--db", database)["files"]
    tuned = {f["kernel"]: {e["batch"]: e["config"] for e in f["entries"]} for f in files}
    assert list(tuned[OWN]) == [1, 16]
    assert found[15] == tuned[OWN][16] | {"implementation": OWN}
    assert found[128] == tuned[TRITON][128] | {"implementation": TRITON}
    assert "These shapes: serve with the plugin." in done.stdout
    assert "MarlinKernel: it repacks" in done.stdout and "PYTHONPATH=" in done.stdout


def test_a_report_counts_a_raced_layer_once(tune, database):
    model = ["--model", "qwen3-8b-fp8", "--batch-sizes", 1]
    assert "\nall " not in tune({OWN: {"time": 0.7}}, targets=model).stdout
    report = run_json("report", *model, "--db", database)
    times = [f["entries"][0]["time_us"] for f in report["files"] if f["kernel"] == TRITON]
    (step,) = report["models"][0]["forward_pass"]
    assert step["time_us"] == pytest.approx(36 * sum(times))


def test_the_plugin_reads_what_export_wrote_with_nothing_but_python(tune, scratch):
    tune({OWN: {"time": 0.7}})
    script = """
from importlib.metadata import entry_points
from pathlib import Path
from tunefleet_plugin import table
(point,) = entry_points(group="vllm.general_plugins")
(found,) = table.read_all(Path(table.__file__).parent)
print(point.load().__name__, found.stock, [rows for rows in range(200) if found.choice(rows)])
"""
    env = {**os.environ, "PYTHONPATH": str(scratch / "out")}
    said = subprocess.check_output([sys.executable, "-c", script], env=env, text=True, cwd=scratch)
    assert said == "register DeepGemmKernel [1, 9, 10, 11, 12, 13, 14, 15, 16]\n"


@pytest.mark.parametrize(
    ("traits", "kept"),
    [
        ({"time": 0.997}, []),
        ({"time": 0.7, "12": 1.0, "9": 1.2}, [1]),
        ({"time": 0.7, "error": 1.15}, []),
        ({"time": 0.7, "error": 1.05}, [1, 15, 16]),
    ],
    ids=["within the noise", "not at its smallest size", "less exact", "about as exact"],
)
def test_a_choice_must_beat_stock_at_both_ends_and_be_as_exact(tune, scratch, traits, kept):
    done = tune({OWN: traits})
    assert list(choices(scratch / "out")) == kept
    assert ("serve with the plugin" in done.stdout) == bool(kept)


def test_a_choice_that_python_launches_slowly_is_for_graphs_only(tune, scratch):
    tune({OWN: {"time": 0.7, "launch_us": 30}, "CutlassKernel": {"time": 0.9}})
    flags = {key: choice.get("graphs_only") for key, choice in choices(scratch / "out").items()}
    assert flags == {1: 1, 15: 1, 16: 1, 127: None, 128: None}


@pytest.mark.parametrize("fault", ["wrong", "crash", "unsupported"])
def test_an_implementation_that_fails_drops_out(tune, scratch, sql, fault):
    race = {"CutlassKernel": {"time": 0.5}, TRITON: {"time": 0.9}}
    tune(race, faults=[{"do": fault, "when": {"implementation": "CutlassKernel"}}])
    assert set(names(scratch / "out").values()) == {TRITON}
    query = "SELECT DISTINCT status FROM trials JOIN configs g ON g.id = config_id WHERE "
    assert sql(query + "g.config->>'implementation' = 'CutlassKernel'") == [(fault,)]


def test_without_a_working_stock_nothing_is_chosen(tune, scratch):
    fault = {"do": "unsupported", "message": "no vLLM here", "when": {"implementation": "stock"}}
    done = tune({OWN: {"time": 0.5}}, faults=[fault], status=1)
    assert "no vLLM here" in done.stderr and not (scratch / "out" / METADATA).exists()


def test_choices_are_diffed_rechecked_and_rolled_back_out_of_an_installation(
    tune, scratch, database
):
    site, db = scratch / "site", ["--db", database]
    (site / "vllm/model_executor/layers").mkdir(parents=True)
    (site / "vllm-0.35.0.dist-info").mkdir()
    install = ["export", *db, "--install", "--vllm", site]
    run("tune", *TARGETS, *db, "--budget", 4, env=card({}))
    tune({OWN: {"time": 0.7}, TRITON: {"time": 0.9}})
    run(*install)
    assert not (site / METADATA).exists()
    assert run_json(*install, "--plugin")["plugin_in"] == str(site)
    assert names(site)[16] == OWN

    run("recheck", *db, "--budget", 4, env=card({OWN: {"time": 1.3}, TRITON: {"time": 0.9}}))
    assert "vllm-fp8-choice" in run("diff", 2, 3, *db).stdout
    run(*install, *TARGETS)
    assert names(site)[16] == TRITON
    run("rollback", 2, *db)
    run(*install)
    assert names(site)[16] == OWN
    run("rollback", 1, *db)
    run(*install)
    assert sorted(path.name for path in site.iterdir()) == ["vllm", "vllm-0.35.0.dist-info"]


def test_the_same_command_reuses_its_choices(tune):
    tune({OWN: {"time": 0.7}})
    status = json.loads(tune({OWN: {"time": 0.7}}, "--json").stdout)
    assert status["release"] == 1 and status["progress"]["trials"] == 0
    assert [(each["advice"], each["plugin"]) for each in status["verdict"]] == [("serve", True)]


def test_an_int8_model_is_tuned_only_for_the_plugin(tune, scratch, database):
    small = built_in("qwen3-0.6b", hidden_size=128, intermediate_size=128, head_dim=16)
    targets = ["--model", save(small, scratch / "small/config.json"), "--quant", "int8-w8a8"]
    targets += ["--batch-sizes", 1]
    assert "--plugin" in run("tune", *targets, "--db", database, env=card({}), status=2).stderr
    tune({"vllm-int8-gemm": {"time": 0.5}}, targets=targets)
    assert len(list((scratch / "out/tunefleet_plugin").glob("choices=int8,*"))) == 4
    (verdict,) = run_json("report", *targets, "--db", database)["verdict"]
    (step,) = [each for each in verdict["steps"] if each["M"] == 1]
    assert verdict["plugin"] and step["advised_us"] == pytest.approx(step["stock_us"] / 2, rel=0.02)


def test_a_container_gets_the_plugin_in_its_site_packages(tune, scratch):
    tune({OWN: {"time": 0.7}}, "--container", "vllm/vllm-openai:latest")
    out = scratch / "out"
    assert f"COPY {METADATA} " in (out / "Containerfile").read_text()
    engine = scratch / "engine"
    engine.write_text('#!/bin/sh\ncase "$*" in *purelib*) echo /site;; *) echo "$@";; esac\n')
    engine.chmod(0o755)
    said = subprocess.check_output([out / "mounts.sh"], env={**os.environ, "ENGINE": str(engine)})
    for folder in ("tunefleet_plugin", METADATA):
        assert f"{out}/{folder}:/site/{folder}:ro" in said.decode()


def test_lint_checks_the_table_and_the_plugins_line(tune, scratch):
    tune({OWN: {"time": 0.7}})
    path, log = table_path(scratch / "out"), scratch / "server.log"
    checksum = json.loads(path.read_text())["checksum"]

    def lint(line, status):
        log.write_text(f"\x1b[36m(EngineCore pid=7)\x1b[0m INFO [x.py:1] {line}\r\n", "utf-16")
        (file,) = run_json("lint", path, "--log", log, status=status)["files"]
        return file["loaded"], [finding["message"] for finding in file["findings"]]

    took = "tunefleet plugin took over 2 layers: 2 of 256x256 (table {})"
    assert lint(took.format(checksum[:8]), 0) == (True, [])
    assert not lint(took.format("0" * 8), 1)[0]
    assert lint("tunefleet plugin stands aside: no", 1)[1] == ["the plugin stood aside: no"]
    assert "logged nothing" in lint("Application startup complete", 1)[1][0]
    text = path.read_text()
    path.write_text(text.replace("\n", "\r\n"), "utf-16")
    run("lint", path)
    path.write_text(text.replace('"to": 16', '"to": 32'))
    assert "checksum" in run("lint", path, status=1).stdout


def test_a_table_is_never_imported(tune, scratch, database):
    tune({OWN: {"time": 0.7}})
    done = run("import", table_path(scratch / "out"), "--db", database, status=None)
    assert done.returncode and "only where they were timed" in done.stdout + done.stderr


def test_the_dashboard_shows_each_choice(tune, database):
    tune({OWN: {"time": 0.7}})
    with serve("--db", database) as dashboard:
        entries = dashboard.items("releases/1/entries", kernel="vllm-fp8-choice")
    found = {entry["batch"]: entry["config"]["implementation"] for entry in entries}
    assert found == {1: OWN, 15: OWN, 16: OWN, 127: "stock", 128: "stock"}


def test_prove_gives_the_plugin_to_the_release_alone_and_checks_that_it_ran(
    tune, scratch, database
):
    vllm = StandIn(scratch, database)
    tune({OWN: {"time": 0.7}}, targets=["--model", vllm.model, "--batch-sizes", 1])
    command = vllm.command("--plugin", "--batch-sizes", 1, "--json")
    # An installed plugin is no part of stock.
    env = {"PYTHONPATH": scratch / "out"}
    proof = json.loads(run(*command, env=vllm.variables(release={"step_ms": 4}) | env).stdout)
    assert [arm["files_loaded"] for arm in proof["arms"]] == [0, 4]
    done = run(*command, env=vllm.variables(release={"fault": "aside"}), status=1)
    assert "in release, the plugin stood aside: torch differs" in done.stderr
