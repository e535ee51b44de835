"""PgBouncer in each pooling mode, and TLS."""

import os
import subprocess

import pytest
from cluster import Cluster
from coordinator.audit import audit, campaign, runners
from dashboard.server import serve
from harness import BUILD, DEPS, MOCK, free_endpoint, free_port, run, run_json
from postgres import query


@pytest.fixture
def pooler(postgres, database, scratch, spawn):
    """Starts a PgBouncer in front of the database, and gives its address."""

    def start(**settings):
        ((name,),) = query(database, "SELECT current_database()")
        port = free_port()
        (scratch / "users").write_text('"tunefleet" ""\n')
        settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
        settings |= {"auth_type": "trust", "auth_file": scratch / "users"}
        settings |= {"user": "nobody"} if os.geteuid() == 0 else {}
        lines = ["[databases]", f"pooled = host={postgres.folder} dbname={name}", "[pgbouncer]"]
        lines += [f"{key} = {value}" for key, value in settings.items()]
        (scratch / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        program = DEPS / "pgbouncer" / "sbin" / "pgbouncer"
        started.append(spawn(scratch / "pgbouncer.ini", program=program))
        started[-1].wait_for("process up")
        return f"postgresql://tunefleet@127.0.0.1:{port}/pooled"

    started = []
    yield start
    for process in started:
        process.kill()


@pytest.fixture
def tls(scratch):
    """PgBouncer's settings. Its records are then larger than what libpq reads at a time."""
    key, certificate = scratch / "tls.key", scratch / "tls.crt"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    subject = ["-subj", "/CN=127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *subject], check=True, capture_output=True)
    key.chmod(0o644)
    files = {"client_tls_key_file": key, "client_tls_cert_file": certificate}
    return {**files, "client_tls_sslmode": "require", "pkt_buf": 16384}


@pytest.mark.parametrize("round_robin", [0, 1])
def test_the_coordinator_refuses_transaction_pooling(pooler, round_robin, sql):
    uri = pooler(pool_mode="transaction", server_round_robin=round_robin, min_pool_size=2)
    refusal = run("coordinator", "--db", uri, "--listen", free_endpoint(), status=2).stderr
    assert "transaction pooling" in refusal and "pool_mode = session" in refusal
    assert not sql("""SELECT objid FROM pg_locks JOIN pg_database d ON d.oid = database
                      WHERE locktype = 'advisory' AND datname = current_database()""")


def test_a_local_tune_says_why_it_cannot_use_transaction_pooling(pooler, state):
    place = ["--db", pooler(pool_mode="transaction"), "--state", state]
    assert "transaction pooling" in run("tune", *campaign(0), *place, env=MOCK, status=2).stderr


@pytest.mark.unmigrated
def test_no_setting_reaches_the_pool_s_other_clients(pooler, sql):
    ((name,),) = sql("SELECT current_database()")
    sql(f"ALTER DATABASE {name} SET timezone = 'Asia/Tokyo'")
    uri = pooler(pool_mode="transaction", default_pool_size=1) + "?application_name=shared"
    # A migration loads PL/pgSQL, which only makes its settings known.
    session = "SELECT name, setting FROM pg_settings WHERE name NOT LIKE 'plpgsql.%%'"
    session += " UNION SELECT 'role', current_user ORDER BY 1"
    before = query(uri, session)
    assert run_json("releases", "--db", uri) == []
    with serve("--db", uri) as dashboard:
        assert dashboard.items("campaigns") == []
        assert query(uri, session) == before


def test_session_pooling_over_tls_has_one_leader_and_runs_a_campaign(pooler, tls, scratch):
    verified = f"?sslmode=verify-full&sslrootcert={tls['client_tls_cert_file']}"
    with Cluster(scratch, pooler(pool_mode="session", **tls) + verified) as cluster:
        first = cluster.start_coordinator()
        first.wait_for("listening on")
        cluster.start_coordinator().wait_for("another coordinator has this database")
        cluster.start_worker("north", "--compile-slots=2", env=runners())
        cluster.submit(*campaign(0))
        first.kill()
        audit(cluster)


def test_replies_of_any_size_arrive_over_tls(pooler, tls):
    uri = pooler(pool_mode="session", **tls) + "?sslmode=require"
    subprocess.run([BUILD / "query_checks", uri, "*any_size*"], check=True, timeout=120)
