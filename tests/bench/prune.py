"""Prunes 5 million trials beside a running campaign, and times that campaign's commits."""

import argparse
import contextlib
import json
import tempfile
import time
from pathlib import Path

from dashboard_latency import fill

from cluster import Cluster  # isort: skip
from harness import TUNEFLEET, mock_script, wait_until  # isort: skip
from postgres import Postgres  # isort: skip

# A slow commit, or a coordinator that is held up, shows as a gap between two commits.
LONGEST_GAP = """
SELECT max(gap) FROM (SELECT extract(epoch FROM lead(at, 1, %s) OVER (ORDER BY at) - at) AS gap
    FROM (SELECT finished_at AS at FROM tasks WHERE finished_at BETWEEN %s AND %s
        UNION SELECT %s) commits) gaps"""


def peak_megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def watch(cluster, name, action):
    start, began = cluster.value("SELECT now()"), time.monotonic()
    said = action()
    end, seconds = cluster.value("SELECT now()"), time.monotonic() - began
    tasks = cluster.value("SELECT count(*) FROM tasks WHERE finished_at >= %s", start)
    gap = cluster.value(LONGEST_GAP, end, start, end, start)
    print(f"{name}: {seconds:.0f} s, {tasks} tasks committed, at most {gap:.2f} s apart. {said}")


def prune(cluster, through_coordinator, *flags):
    key = ["--coordinator", cluster.endpoint, "--key", cluster.keys / "operator.key"]
    place = key if through_coordinator else ["--db", cluster.database]
    words = [TUNEFLEET, "prune", "--older-than", "0.5", "--json", *place, *flags]
    process, peak = cluster.spawn("prune", words), 0
    while process.poll() is None:
        with contextlib.suppress(IndexError, OSError):
            peak = peak_megabytes(process.pid)
        time.sleep(0.05)
    assert process.returncode == 0, process.log
    return f"{json.loads(process.output)}; the command's peak was {peak:.0f} MB."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", help="a database that dashboard_latency.py filled; it is pruned")
    parser.add_argument("--coordinator", action="store_true", help="prune through the coordinator")
    given = parser.parse_args()
    with contextlib.ExitStack() as stack:
        if not (uri := given.db):
            server = Postgres(durable=True)
            stack.callback(server.remove)
            uri = server.new_database()
        fill(uri)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = stack.enter_context(Cluster(folder, uri))
        coordinator = cluster.start_coordinator()
        cluster.start_worker("north", env=mock_script(trial_seconds=0.02)).wait_for("connected to")
        # Tasks of two trials each, and enough configs to outlast the prune.
        space = "GROUP_SIZE_M=" + ",".join(map(str, range(1, 257)))
        targets = ["--shape", "384x384", "--batch-sizes", "16,32", "--space", space]
        targets += ["--space", "num_stages=1,2,3,4,5,6", "--space", "num_warps=2,4,8"]
        campaign = cluster.submit(*targets, "--budget", 20000, "--search", "random")
        trials = "SELECT (progress->>'trials')::integer FROM campaigns WHERE id = %s"
        wait_until(lambda: (cluster.value(trials, campaign) or 0) > 100)
        watch(cluster, "no prune", lambda: time.sleep(20) or "")
        watch(cluster, "dry run", lambda: prune(cluster, given.coordinator, "--dry-run"))
        watch(cluster, "prune", lambda: prune(cluster, given.coordinator))
        state = cluster.value("SELECT state FROM campaigns WHERE id = %s", campaign)
        assert state == "running", "the campaign ended too early to be timed"
        print(f"The coordinator's peak was {peak_megabytes(coordinator.pid):.0f} MB.")


if __name__ == "__main__":
    main()
