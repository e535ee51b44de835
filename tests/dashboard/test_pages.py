"""The pages, clicked through in Chromium."""

import re
import zipfile

import pytest
from dashboard.browser import NARROW, WIDE, chromium, settle
from dashboard.history import CAMPAIGN, DEVICE, MESSAGE, MODEL, SEARCH, find_cell
from dashboard.server import serve
from harness import mock_script
from playwright.sync_api import expect
from postgres import query

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


class Visitor:
    """Whatever reaches the console, and any dialog or foreign request, is a complaint."""

    def __init__(self, page):
        self.page, self.main, self.complaints = page, page.locator("main"), []
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: self.complaints.append(message.text))
        page.on("pageerror", lambda error: self.complaints.append(error.stack))
        page.on("dialog", lambda dialog: (self.complaints.append("a dialog"), dialog.dismiss()))
        page.on("request", self.check_request)

    def check_request(self, request):
        if not re.match(r"http://(\w+:\w+@)?127\.0\.0\.1:", request.url):
            self.complaints.append(request.url)

    def check(self):
        settle(self.page)
        text = self.main.inner_text()
        assert not re.search(r"undefined|NaN|\bnull\b|\[object|Infinity|Something broke", text), (
            text
        )
        assert self.main.locator("img, script, pre b").count() == 0
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return text

    def open(self, dashboard, address=""):
        self.page.goto(f"{dashboard.url}#/{address}")
        return self.check()

    def click(self, name, within="main"):
        links = self.page.locator(within).get_by_role(
            "link", name=name, exact=isinstance(name, str)
        )
        links.first.click()
        return self.check()

    def choose(self, name, value):
        self.main.locator(f"select[name={name}]").select_option(value)
        return self.check()

    def charts(self):
        """The data of each chart's first series."""
        first_series = "all => all.map((canvas) => Chart.getChart(canvas).data.datasets[0].data)"
        return self.main.locator("canvas").evaluate_all(first_series)


@pytest.fixture
def visitor(browser):
    context = browser.new_context(viewport=WIDE, permissions=["clipboard-read", "clipboard-write"])
    visitor = Visitor(context.new_page())
    yield visitor
    context.close()
    assert visitor.complaints == []


def test_from_a_campaign_down_to_its_trials(visitor, dashboard):
    assert DEVICE in visitor.open(dashboard)
    text = visitor.click(CAMPAIGN)
    assert visitor.page.title() == f"{CAMPAIGN} · tunefleet"
    assert DEVICE in text and "Simulated." in text
    assert len(visitor.charts()) == 2 and all(visitor.charts())

    visitor.click(re.compile("Compile error"))
    assert visitor.main.locator("pre").first.text_content() == MESSAGE
    visitor.main.get_by_role("button", name="Copy").first.click()
    expect(visitor.main.get_by_role("button", name="Copied")).to_be_visible()
    failure = dashboard.items("campaigns/1/failures", status="compile_error")[0]
    assert visitor.page.evaluate("navigator.clipboard.readText()") == failure["command"]

    visitor.main.locator("a.square.failed").hover()
    expect(visitor.page.get_by_role("tooltip")).to_contain_text("out_of_memory")
    text = visitor.click("N=4096 K=4096")
    assert all(word in text for word in ("Simulated.", "Tuned", "Default", "Vendor"))
    assert [len(series) for series in visitor.charts()] == [3, 3]

    text = visitor.click("16")
    assert "Simulated." in text and "mock 1" in text and "mock 2" in text
    assert len(visitor.charts()) == 3 + 3
    tiles = visitor.main.locator("section:last-child tbody td:nth-child(3)")
    visitor.click("BN")
    assert tiles.first.inner_text() == "32"
    visitor.main.get_by_role("img", name="Time by BLOCK_SIZE_N").click()
    expect(visitor.main.locator("select[name=BLOCK_SIZE_N]")).to_have_value("64")
    assert set(tiles.all_inner_texts()) == {"64"}

    shared = visitor.main.inner_text()
    visitor.page.reload()
    assert visitor.check().split("Trials")[-1] == shared.split("Trials")[-1]
    visitor.page.go_back()
    visitor.check()
    assert len(set(tiles.all_inner_texts())) > 1
    assert MESSAGE.splitlines()[0] in visitor.choose("status", "compile_error")


def test_releases_models_and_comparisons(visitor, dashboard):
    visitor.open(dashboard)
    text = visitor.click("Releases", within=".top")
    assert DEVICE in text and CAMPAIGN in text and "simulated" in text
    assert "tunefleet recheck" in visitor.click("Release 2")
    marked = {state: visitor.main.locator(f"a.{state}").count() for state in ("stale", "missing")}
    assert marked == {"stale": 8, "missing": 1}
    over_default = visitor.main.locator("a.square").first.inner_text()
    visitor.click("Vendor")
    assert float(visitor.main.locator("a.square").first.inner_text()) < float(over_default)

    assert "Simulated." in visitor.click("Compare with 1")
    first = visitor.main.locator("tbody tr").first.inner_text()
    assert "N=4096 K=4096, batch 16" in first and "slower" in first
    assert "No differences" in visitor.choose("from", "2")
    visitor.choose("to", "3")
    assert "imported" in visitor.click("release 3")
    assert "imported, never measured" in visitor.click(re.compile("batch 16"))

    assert DEVICE in visitor.click("Models", within=".top")
    assert "Simulated." in visitor.click(MODEL, within="main section:last-child")
    with visitor.page.expect_download() as download:
        visitor.click("Download 4 JSON files")
    with zipfile.ZipFile(download.value.path()) as archive:
        assert len(archive.namelist()) == 4
    visitor.choose("release", "3")
    assert visitor.main.locator("a.missing").count() == 12


def test_search_and_the_fleet(visitor, dashboard):
    visitor.open(dashboard)
    text = visitor.click("Fleet", within=".top")
    assert DEVICE in text and "offline" in text and "simulated" in text
    visitor.page.keyboard.press("/")
    visitor.page.keyboard.type("<script>")
    expect(visitor.main).to_contain_text("for “<script>”")
    assert f"For {DEVICE}" in visitor.click(DEVICE)
    visitor.open(dashboard, "search?q=gemm")
    assert "6 results" in visitor.click("vllm-fp8-gemm")
    assert "Download JSON" in visitor.click("N=576 K=2048")


def test_every_page_fits_a_phone_in_the_dark(visitor, dashboard, history):
    shape, cell = find_cell(history, "N=4096 K=4096", 16)
    _, failed_cell = find_cell(history, "N=24576 K=4096", 64)
    visitor.page.set_viewport_size(NARROW)
    visitor.open(dashboard)
    visitor.page.get_by_role("button", name="Switch between light and dark").click()
    pages = ["campaigns/1", "campaigns/2", "releases", "releases/2", "compare/1/2", "models"]
    pages += [f"model?name={MODEL}", f"shapes/{shape}", f"cells/{cell}", f"cells/{failed_cell}"]
    for address in [*pages, "fleet", "search?q=card"]:
        assert "simulated" in visitor.open(dashboard, address), address
    visitor.page.reload()
    expect(visitor.page.locator("html")).to_have_attribute("data-theme", "dark")


def test_empty_pages_say_what_to_run_and_follow_a_campaign(visitor, database, spawn, state):
    with serve("--db", database) as dashboard:
        assert "tunefleet worker" in visitor.open(dashboard, "fleet")
        for address in ("releases", "models", "campaigns"):
            assert "tunefleet tune" in visitor.open(dashboard, address)

        # Trials crawl until the script changes.
        gate = state.with_name("script.json")
        gate.write_text('{"trial_seconds": 0.5}')
        flags = ["--shape=512x512", "--batch-sizes=1,2,4,8,16,32,64,128", "--name=live", *SEARCH]
        env = {**mock_script(), "MOCK_RUNNER": gate}
        tune = spawn("tune", *flags, "--db", database, "--state", state, env=env)
        visitor.click("live")
        expect(visitor.main.get_by_role("progressbar")).to_be_visible()
        expect(visitor.main.locator("a.pending")).to_have_count(8)
        expect(visitor.main).to_contain_text(re.compile(r"Exploring.*about .* left"))
        gate.with_name("next.json").write_text("{}")
        gate.with_name("next.json").replace(gate)
        expect(visitor.main.locator("a.tuned")).to_have_count(8)
        expect(visitor.main.get_by_role("link", name="Release 1")).to_be_visible()
        assert tune.wait(120) == 0


def test_a_proof_is_on_the_pages_of_its_release_and_model(visitor, dashboard):
    for address in ("releases/1", f"model?name={MODEL}&release=1"):
        assert f"Proof 1: {MODEL} at tp 1" in visitor.open(dashboard, address)
        row = visitor.main.locator("tr", has_text="triton-tuned").last.inner_text()
        assert all(figure in row for figure in ("1280", "0.80×", "+1.25 ms", "4 files loaded"))
    assert "Proof 1" not in visitor.open(dashboard, "releases/2")


def test_pages_tell_of_bad_links_and_outlast_an_outage(visitor, own_history, postgres):
    name = re.search(r"///(\w+)", own_history)[1]
    token = "0123456789abcdef"

    def allow_connections(allowed):
        query(postgres.uri("postgres"), f"ALTER DATABASE {name} ALLOW_CONNECTIONS {allowed}")
        ending = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
        query(postgres.uri("postgres"), ending, name)

    with serve("--db", own_history, "--token", token) as dashboard:
        dashboard.url = dashboard.url.replace("//", f"//anyone:{token}@")
        assert "there is no campaign 9" in visitor.open(dashboard, "campaigns/9")
        assert "state must be one of" in visitor.open(dashboard, "campaigns?state=odd")
        assert "no such page" in visitor.open(dashboard, "nowhere")
        visitor.open(dashboard, "fleet")
        allow_connections(False)
        expect(visitor.page.get_by_role("status")).to_contain_text("Not up to date")
        assert "keeps trying" in visitor.click("Models", within=".top")
        allow_connections(True)
        expect(visitor.main).to_contain_text(MODEL)
    refusals = re.compile(r"status of (400|404|503)")
    visitor.complaints = [text for text in visitor.complaints if not refusals.search(text)]


@pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
def test_an_operator_s_three_questions(visitor, dashboard, size):
    visitor.page.set_viewport_size(size)
    visitor.open(dashboard, "models")
    text = visitor.choose("release", "2")
    assert "Ready to serve?" in text and "of 72" in text and "missing" in text

    text = visitor.click("Regressions", within=".top")
    assert "+30%" in text and MODEL in text
    visitor.click(re.compile("ago|just now"))
    expect(visitor.main.locator("dd.value").first).to_have_class(re.compile("bad"))
    assert f"(mock 1 -> 2), and 1 got slower. That hits {MODEL}." in visitor.open(
        dashboard, "compare/1/2"
    )

    visitor.click("Fleet", within=".top")
    visitor.main.locator("tbody a").first.click()
    text = visitor.check()
    assert all(word in text for word in ("Failed trials", "Changes of state", "Campaigns"))
    trials = dashboard.get("cards/1")["trials"]
    assert sum(visitor.charts()[0]) == trials > 0
    visitor.choose("last", "7")
    assert sum(visitor.charts()[0]) == trials
    assert "No trials" in visitor.open(dashboard, "cards/1?until=2020-01-01")
    assert "No such campaigns" in visitor.open(dashboard, "campaigns?until=2020-01-01")
    assert "Who did what" in visitor.open(dashboard, "releases")


def test_a_cell_has_a_map_of_two_parameters_that_leads_to_its_trials(visitor, dashboard):
    cell = dashboard.items("compare/1/2/changes", verdict="slower")[0]["cell"]
    assert "Time across releases" in visitor.open(dashboard, f"cells/{cell}")
    visitor.choose("x", "num_stages")
    squares = visitor.main.locator("table.heatmap a.square")
    assert min(map(float, squares.all_inner_texts())) == 1 and squares.count() >= 4
    squares.first.click()
    visitor.check()
    assert "config=num_stages" in visitor.page.url


def test_only_a_gain_over_stock_is_green(visitor, own_dashboard, own_history):
    green = visitor.main.locator("table.heatmap:not(.neutral), dd.value.accent")
    visitor.open(own_dashboard, "releases/2")
    assert green.count() == 0
    query(own_history, "UPDATE decisions SET served_us = time_us, stock_us = time_us / 2")
    assert "as stock vLLM runs it" in visitor.open(own_dashboard, "releases/1")
    assert set(green.locator("a.square[class*=level]").all_inner_texts()) == {"0.50"}
    visitor.open(own_dashboard, "cells/2")
    assert green.count() == 0
