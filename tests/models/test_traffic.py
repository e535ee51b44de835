"""--traffic: the sizes of a server's steps, from its log."""

import gzip
import json

import pytest
from harness import ROOT, mock_script, run, run_json
from models.samples import entries, save

LOG = (ROOT / "tests" / "data" / "serving" / "0.35-traffic.log").read_text()
MODEL = ["--model", "qwen3-8b-fp8"]


def steps_of(*logs):
    flags = [word for i, log in enumerate(logs) for word in ("--traffic", save(log, f"{i}.log"))]
    return {row["M"]: row["steps"] for row in run_json("shapes", *MODEL, *flags)["traffic"]}


def iteration(context, generation):
    return (
        f"INFO [loggers.py:209] Engine 000: Iteration(7): 1 context requests, {context} context "
        f"tokens, {generation} generation requests, {generation} generation tokens\n"
    )


@pytest.mark.parametrize(
    "saved",
    [
        lambda log: log,
        lambda log: log.replace("\n", "\r\n").encode("utf-16"),
        lambda log: gzip.compress(log.replace("| FULL", "\x1b[32m| FULL\x1b[0m").encode()),
        lambda log: "".join(json.dumps({"log": line}) + "\n" for line in log.splitlines(True)),
        lambda log: json.dumps({"message": log}),
        lambda log: log + iteration(0, 3),
    ],
    ids=["plain", "utf-16", "colours", "json lines", "one record", "both kinds of line"],
)
def test_the_tables_are_added_up(saved):
    steps = steps_of(saved(LOG))
    assert (steps[1], steps[8], steps[32]) == (508, 511, 375)


def test_iterations_are_padded_as_the_server_pads_them():
    lines = iteration(0, 3) + iteration(0, 9) * 2 + iteration(300, 1) + iteration(700, 5)
    assert steps_of(lines) == {4: 1, 16: 2, 304: 1, 705: 1}
    own = "config: {'cudagraph_capture_sizes': [1, 8, 32]}\n" + lines
    assert steps_of(own) == {8: 1, 32: 2, 301: 1, 705: 1}
    assert steps_of(own, LOG)[8] == 512


def test_the_keys_cover_the_traffic_and_keep_the_usual_ones():
    usual = entries(run_json("shapes", *MODEL), "vllm-fp8-gemm")[0]["batches"]
    log = save(iteration(0, 40) * 5000 + iteration(0, 72) + iteration(10000, 0), "server.log")
    answer = run_json("shapes", *MODEL, "--traffic", log)
    assert entries(answer, "vllm-fp8-gemm")[0]["batches"] == sorted([*usual, 40, 8192, 10000])


def test_a_log_without_steps_names_the_flags_that_write_them():
    failed = run("shapes", *MODEL, "--traffic", save("INFO started\n", "server.log"), status=2)
    assert "--cudagraph-metrics" in failed.stderr


def test_a_token_budget_beyond_the_keys_is_mentioned():
    assert "--max-num-batched-tokens 8192" in run("shapes", *MODEL, "--platform", "cuda").stderr
    assert not run("shapes", *MODEL, "--platform", "xpu").stderr


def test_other_weights_reuse_no_decision(database, sql):
    def tune(*lines):
        flags = ["--shape", "512x512", "--batch-sizes", "1,8", "--budget", 4, "--db", database]
        run("tune", *flags, "--traffic", save("".join(lines), "log"), env=mock_script())
        newest = "SELECT bool_or(reused) FROM decisions GROUP BY job_id ORDER BY job_id DESC"
        return sql(newest)[0][0]

    first = [iteration(0, 1), iteration(0, 8)]
    assert [tune(*first), tune(*first), tune(*first, iteration(0, 8))] == [False, True, False]
