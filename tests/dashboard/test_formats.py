"""Downloads, metrics, SQL views, and the manual's list of routes."""

import csv
import io
import re
import subprocess
import zipfile
from urllib.parse import unquote

import pytest
from dashboard.history import CAMPAIGN, DEVICE, IMPORTED_NAME, MESSAGE, MODEL
from harness import DEPS, ROOT, run
from postgres import query

MANUAL = ROOT / "docs" / "dashboard.md"


def read_csv(reply):
    assert reply.headers["Content-Type"] == "text/csv; charset=utf-8"
    return list(csv.DictReader(io.StringIO(reply.body.decode(), newline="")))


def read_zip(reply):
    with zipfile.ZipFile(io.BytesIO(reply.body)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def examples(dashboard):
    """(route, its parameters, a query that it accepts), for every route."""
    for route in dashboard.get("")["routes"]:
        path = route["path"].removeprefix("/api/v1/").replace("{to}", "2")
        needed = {"environment": 1, "q": "qwen"}
        needed = {name: value for name, value in needed.items() if name in route["parameters"]}
        path = re.sub(r"\{\w+\}", "1", path).replace("1/rechecks", "2/rechecks")
        yield path, route["parameters"], needed


def test_every_list_is_also_a_csv_that_marks_simulated_rows(dashboard):
    lists = [(path, more) for path, names, more in examples(dashboard) if "format" in names]
    assert len(lists) > 15
    for path, more in lists:
        rows = read_csv(dashboard.fetch(path, format="csv", **more))
        assert len(rows) == dashboard.get(path, **more)["total"] > 0, path
        assert "true" in {row["simulated"] for row in rows}, path


def test_csv_keeps_text_from_becoming_a_formula(dashboard):
    campaign = read_csv(dashboard.fetch("campaigns", format="csv"))[-1]
    assert (campaign["name"], campaign["device_model"]) == (f"'{CAMPAIGN}", DEVICE)
    failures = dashboard.fetch("campaigns/1/failures", format="csv", status="compile_error")
    failure = read_csv(failures)[0]
    assert (failure["message"], failure["config.num_stages"]) == (f"'{MESSAGE}", "8")


def test_a_csv_is_never_cut_short_in_silence(own_dashboard, own_history):
    query(
        own_history,
        "INSERT INTO campaign_progress SELECT 3, -n, 1, 1 FROM generate_series(1, 100001) n",
    )
    refusal = own_dashboard.request("/api/v1/campaigns/3/progress?format=csv")
    assert (refusal.status, refusal.json["parameter"]) == (400, "limit")
    assert (
        len(read_csv(own_dashboard.fetch("campaigns/3/progress", format="csv", limit=2000))) == 2000
    )


def test_downloads_hold_the_bytes_that_export_writes(dashboard, history, scratch):
    run("export", "--release", 2, "--partial", "--out", scratch / "out", "--db", history)
    exported = {path.name: path.read_bytes() for path in (scratch / "out").glob("kernel=*")}
    assert len(exported) == 5
    assert read_zip(dashboard.fetch("releases/2/files")) == exported
    of_model = read_zip(dashboard.fetch("releases/2/files", model=MODEL))
    assert set(of_model) == {name for name in exported if "N=576" not in name}

    (shape,) = dashboard.items("releases/3/shapes")
    single = dashboard.fetch(f"releases/3/files/{shape['shape']}")
    assert unquote(single.headers["Content-Disposition"]).endswith(f"UTF-8''{IMPORTED_NAME}")
    assert list(single.json) == ["1", "16"]
    assert dashboard.request(f"/api/v1/releases/2/files/{shape['shape']}").status == 404


def test_files_of_one_name_are_kept_apart(own_dashboard, own_history):
    query(
        own_history,
        "UPDATE files SET name = 'same.json'"
        " WHERE id IN (SELECT file_id FROM file_spans WHERE problem_id IN (1, 2))",
    )
    names = set(read_zip(own_dashboard.fetch("releases/1/files")))
    assert len(names) == 4 and {"shape-1/same.json", "shape-2/same.json"} < names


def test_promtool_accepts_every_metric(own_dashboard, own_history):
    query(own_history, "UPDATE campaigns SET state = 'running', follow_until = NULL WHERE id = 1")
    query(own_history, "UPDATE workers SET state = 'active'")
    query(
        own_history,
        "UPDATE cards SET state = 'quarantined', host = E'two\\nlines', clock_mhz = 2400,"
        " temperature_c = 61, power_w = 180, seen_at = now()",
    )
    text = own_dashboard.request("/metrics").body.decode()
    promtool = [DEPS / "promtool" / "bin" / "promtool", "check", "metrics"]
    checked = subprocess.run(promtool, input=text, text=True, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, "")

    names = re.findall(r"^# TYPE (\w+)", text, re.MULTILINE)
    assert set(names) == set(re.findall(r"^(tunefleet_\w+)", text, re.MULTILINE))
    assert [name for name in names if f"`{name}`" not in MANUAL.read_text()] == []
    ((trials,),) = query(own_history, "SELECT count(*) FROM trials")
    lines = text.splitlines()
    assert f"tunefleet_trials_total {trials}" in lines
    assert 'tunefleet_cards{state="quarantined"} 1' in lines
    assert re.search(r'^tunefleet_card_clock_hertz\{host="two\\nlines".* 2400000000$', text, re.M)


def test_the_manual_lists_every_route_with_its_parameters(dashboard):
    rows = re.findall(r"^\| `(/[^`]*)` \|([^|]*)\|", MANUAL.read_text(), re.MULTILINE)
    documented = {f"/api/v1{path}": set(re.findall(r"`(\w+)`", names)) for path, names in rows}
    for route in dashboard.get("")["routes"]:
        assert documented[route["path"]] == set(route["parameters"]) - {"limit", "offset", "format"}


@pytest.mark.parametrize(
    "view",
    ["campaigns", "progress", "releases", "entries", "trials", "cards", "changes", "regressions"],
)
def test_a_view_has_the_columns_that_the_manual_promises(history, view):
    (promised,) = re.findall(rf"^\| `report_{view}` \|.*\| (.*) \|$", MANUAL.read_text(), re.M)
    columns = query(
        history,
        "SELECT column_name FROM information_schema.columns WHERE table_name = %s",
        f"report_{view}",
    )
    assert {name for (name,) in columns} == set(promised.split(", "))
    assert query(history, f"SELECT bool_or(simulated) FROM report_{view}") == [(True,)]
