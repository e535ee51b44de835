"""Who may ask, what is refused, and what happens when the database goes away."""

import base64
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import psycopg
import pytest
from dashboard.server import serve
from harness import run, wait_until
from postgres import Postgres, query

TOKEN = "0123456789abcdef"
GUARDED = ["/", "/app.js", "/metrics", "/api/v1", "/api/v1/campaigns", "/api/v1/releases/1/files"]


def basic(password):
    return {"Authorization": "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--listen", "0.0.0.0:0"], "needs a token"),
        (["--listen", "[::]:0"], "needs a token"),
        (["--listen", "8080"], "must be HOST:PORT"),
        (["--listen", "localhost:70000"], "must be HOST:PORT"),
        (["--listen", "http://localhost:8080"], "must be HOST:PORT"),
        (["--token", "short"], "at least 16 characters"),
        (["--token", TOKEN + "\r"], "line ending"),
        (["--listen", "127.0.0.1:0", "--db", "nonsense"], "database address"),
    ],
)
def test_bad_settings_are_refused_before_anything_starts(flags, cause, state):
    assert cause in run("dashboard", "--state", state, *flags, status=2).stderr
    assert not state.exists()


def test_the_default_address_is_loopback():
    assert "127.0.0.1:8080" in run("dashboard", "--help").stdout.split("--listen HOST:PORT")[1]


def test_a_taken_port_is_named(dashboard, history):
    address = f"127.0.0.1:{dashboard.port}"
    refusal = run("dashboard", "--db", history, "--listen", address, status=1).stderr
    assert address in refusal and "in use" in refusal


def test_loopback_answers_only_to_its_own_names(dashboard):
    for host in ("localhost", "LOCALHOST:9000", "127.0.0.1:1", "[::1]:8080", "[::1]"):
        assert dashboard.request("/", headers={"Host": host}).status == 200, host
    for host in ("site.example", "localhost.example", "127.0.0.1.example", "localhost:x", ""):
        assert {dashboard.request(path, headers={"Host": host}).status for path in GUARDED} == {403}
    assert dashboard.request("/healthz", headers={"Host": "site.example"}).json == {"status": "ok"}


def test_a_token_guards_all_but_the_health_check(history):
    env = {"TUNEFLEET_TOKEN": TOKEN, "TUNEFLEET_ALLOW_HOSTS": "a.example, b.example:443"}
    with serve("--db", history, env=env) as dashboard:

        def statuses(headers):
            return {dashboard.request(path, headers=headers).status for path in GUARDED}

        for wrong in ({}, basic(""), basic(TOKEN[:-1]), {"Authorization": f"Bearer {TOKEN}0"}):
            assert statuses(wrong) == {401}
        assert statuses({"Authorization": f"Bearer {TOKEN}"}) == {200}
        assert statuses({**basic(TOKEN), "Host": "b.example"}) == {200}
        assert statuses({**basic(TOKEN), "Host": "c.example"}) == {403}
        assert dashboard.request("/").headers["WWW-Authenticate"].startswith("Basic ")
        assert dashboard.request("/healthz").status == 200
        assert TOKEN not in dashboard.process.log + dashboard.process.output


def test_beyond_loopback_the_token_alone_decides(history):
    with serve("--db", history, "--listen", "0.0.0.0:0", "--token", TOKEN) as dashboard:
        assert dashboard.request("/", headers={"Host": "node7"}).status == 401
        assert dashboard.request("/", headers={"Host": "node7", **basic(TOKEN)}).status == 200


def test_every_answer_has_the_policy_and_only_reads(dashboard):
    replies = [dashboard.request(path) for path in ("/", "/api/v1/fleet", "/../etc/passwd")]
    replies += [dashboard.request("/api/v1/campaigns", method) for method in ("POST", "HEAD")]
    assert [reply.status for reply in replies] == [200, 200, 404, 405, 200]
    for reply in replies:
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
    cached = dashboard.request("/", headers={"If-None-Match": replies[0].headers["ETag"]})
    assert (cached.status, cached.body) == (304, b"")


@pytest.mark.parametrize(
    ("address", "parameter"),
    [
        ("campaigns/one", "campaign"),
        ("campaigns/99999999999", "campaign"),
        ("compare/1/0", "to"),
        ("campaigns?limit=0", "limit"),
        ("campaigns?limit=1001", "limit"),
        ("campaigns?offset=-1", "offset"),
        ("campaigns?state=done&state=failed", "state"),
        ("campaigns?state=done|failed", "state"),
        ("campaigns?colour=red", "colour"),
        ("campaigns?%ff=1", "?"),
        ("campaigns?format=xml", "format"),
        ("fleet?limit=1", "limit"),
        ("releases/1?tp=2", "tp"),
        ("cells/1/trials?sort=time_us;SELECT+1", "sort"),
        ("cells/1/trials?sort=config.", "sort"),
        ("cells/1/trials?config=num_warps", "config"),
        ("cells/1/trials?status=fine", "status"),
        ("cells/1/effects", "environment"),
        ("search?q=", "q"),
        ("search?q=%ff", "q"),
        ("search?q=a%00b", "q"),
        pytest.param("search?q=" + "a" * 1001, "q", id="long"),
    ],
)
def test_a_bad_parameter_is_named(dashboard, address, parameter):
    reply = dashboard.request(f"/api/v1/{address}")
    assert (reply.status, reply.json["parameter"]) == (400, parameter)
    assert parameter in reply.json["error"]


@pytest.mark.parametrize(
    ("route", "what"),
    [
        ("campaigns/9/failures", "campaign 9"),
        ("compare/1/9", "release 9"),
        ("releases/1/shapes/99", "shape 99"),
        ("cells/999/trials", "cell 999"),
        ("cells", "such route"),
    ],
)
def test_what_does_not_exist_is_named(dashboard, route, what):
    reply = dashboard.request(f"/api/v1/{route}")
    assert reply.status == 404 and what in reply.json["error"]


def test_more_visitors_than_connections_all_get_answers(dashboard):
    with ThreadPoolExecutor(12) as visitors:
        answers = list(visitors.map(dashboard.get, ["releases/2/shapes"] * 36))
    assert answers == [answers[0]] * 36


def test_slow_clients_make_way_and_cannot_push_out_a_guest(history):
    with serve("--db", history, "--token", TOKEN) as dashboard, ExitStack() as stack:
        guest = stack.enter_context(closing(HTTPConnection("127.0.0.1", dashboard.port)))

        def visit():
            guest.request("GET", "/api/v1", headers=basic(TOKEN))
            assert b"campaigns" in guest.getresponse().read()

        visit()
        slow = []
        for _ in range(300):
            address = ("127.0.0.1", dashboard.port)
            slow.append(stack.enter_context(socket.create_connection(address, 20)))
            slow[-1].sendall(b"GET / HTTP/1.1\r\nX: ")
        assert dashboard.request("/healthz").status == 200
        visit()
        with suppress(ConnectionResetError):
            assert slow[0].recv(1) == b""


def test_the_embedded_database_is_read_by_a_role_that_cannot_write(state):
    def psql(statement, *flags, **more):
        return run("database", "--state", state, "--", "psql", "-Atc", statement, *flags, **more)

    with serve("--state", state) as dashboard:
        assert dashboard.items("campaigns") == []
        others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
        roles = psql(f"SELECT DISTINCT usename FROM pg_stat_activity WHERE {others}")
        assert roles.stdout == "tunefleet_dashboard\n"
        refusal = psql("DELETE FROM trials", "--username=tunefleet_dashboard", status=1)
        assert "permission denied" in refusal.stderr
    assert not list(state.glob("postgresql/*/postmaster.pid"))


def test_a_role_that_could_write_gives_that_up_or_is_warned_of(own_history):
    # A view that shows the role and the mode of the dashboard's session.
    query(own_history, "ALTER VIEW report_progress RENAME TO hidden")
    query(
        own_history,
        "CREATE VIEW report_progress AS SELECT 1 AS campaign, current_user::text AS seconds,"
        " current_setting('transaction_read_only') AS mean_speedup, 0 binaries, true simulated",
    )
    query(
        own_history, "CREATE ROLE writer LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO writer"
    )
    for user, role in (("tunefleet", "pg_read_all_data"), ("writer", "writer")):
        with serve("--db", f"{own_history}&user={user}") as dashboard:
            (session,) = dashboard.items("campaigns/1/progress")
            assert (session["seconds"], session["mean_speedup"]) == (role, "on")
            assert ("role may write" in dashboard.process.log) == (user == "writer")


def test_an_outage_gets_503_and_then_recovery():
    server = Postgres()
    try:
        uri = server.new_database()
        server.stop()
        with serve("--db", uri) as dashboard:

            def statuses():
                paths = ("/healthz", "/metrics", "/api/v1/campaigns")
                return {dashboard.request(path).status for path in paths}

            assert statuses() == {503} and dashboard.request("/").status == 200
            assert str(server.folder) not in dashboard.request("/healthz").body.decode()
            server.start()
            assert "tunefleet releases" in dashboard.request("/api/v1/fleet").json["error"]
            run("releases", "--db", uri)
            assert statuses() == {200}

            # A restart between two requests is not even seen.
            server.stop()
            server.start()
            assert statuses() == {200}
            server.stop()
            assert statuses() == {503}
            server.start()
            assert statuses() == {200}
    finally:
        server.remove()


def test_an_embedded_server_that_dies_is_started_again(scratch):
    # Under so long a path, each start has another socket.
    state = scratch / ("deep" * 25)
    with serve("--state", state) as dashboard:
        (record,) = state.glob("postgresql/*/postmaster.pid")
        os.kill(int(record.read_text().split()[0]), signal.SIGQUIT)
        wait_until(lambda: dashboard.request("/healthz").status == 503)
        wait_until(lambda: dashboard.request("/healthz").status == 200)
        assert dashboard.items("campaigns") == []
    assert not record.exists()


def test_a_request_whose_connection_is_ended_is_answered_on_another(own_dashboard, own_history):
    waiting = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor(1) as visitor:
        with psycopg.connect(own_history) as blocker:
            blocker.execute("LOCK campaigns")
            answer = visitor.submit(own_dashboard.items, "campaigns")
            wait_until(lambda: query(own_history, waiting))
        assert len(answer.result()) == 3
