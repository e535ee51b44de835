"""Times each API route that the dashboard's pages use, with 5 million trials stored."""

import argparse
import math
import os
import random
import sys
import time
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
os.environ.setdefault("TUNEFLEET_BUILD", "build")

from dashboard.server import serve  # noqa: E402
from harness import run  # noqa: E402
from postgres import Postgres, query  # noqa: E402

LIMIT_MS = 200
# As the pages ask, with the subjects that `subjects` draws.
REQUESTS = [
    "campaigns?limit=25",
    "campaigns?model={model}&limit=5",
    "campaigns/{campaign}",
    "campaigns/{campaign}/progress?limit=1000",
    "campaigns/{campaign}/shapes?limit=40",
    "campaigns/{campaign}/shapes/{shape}?limit=1000",
    "campaigns/{campaign}/failures?status=compile_error&limit=3",
    "campaigns/{campaign}/rechecks?limit=10",
    "releases?limit=25",
    "releases?current=true&limit=1000",
    "releases/{release}",
    "releases/{release}?model={model}",
    "releases/{release}/shapes?limit=40&offset={offset}",
    "releases/{release}/shapes?model={model}&limit=40",
    "releases/{release}/shapes/{shape}?limit=1000",
    "releases/{release}/files",
    "releases/{release}/files?model={model}",
    "releases/{release}/files/{shape}",
    "compare/{other}/{release}",
    "compare/{other}/{release}/changes?limit=50",
    "models?limit=50",
    "shapes/{shape}",
    "cells/{cell}",
    "cells/{cell}/winners?limit=1000",
    "cells/{cell}/trials?environment={environment}&limit=20&offset={offset}&sort={sort}",
    "cells/{cell}/trials?environment={environment}&limit=20&config=num_warps=4&status=ok",
    "cells/{cell}/configs?environment={environment}&limit=1000",
    "cells/{cell}/effects?environment={environment}&limit=1000",
    "fleet",
    "cards?limit=64",
    "campaigns?since=2000-01-01&until=2100-01-01&limit=25",
    "campaigns/{campaign}/trials?limit=100",
    "releases/current?device=Card+A",
    "releases/{release}/coverage",
    "changes?limit=10",
    "regressions?limit=50",
    "cards/{card}?since=2000-01-01",
    "cards/{card}/activity?since=2000-01-01",
    "cards/{card}/events?since=2000-01-01&limit=10",
    "cards/{card}/campaigns?since=2000-01-01&limit=10",
    "cards/{card}/failures?since=2000-01-01&limit=10",
    "search?q={words}&limit=30",
]


def subjects(chance, largest):
    """Half the draws are of the largest campaign, cells and release: they set the percentile."""
    index = 120 if largest else chance.randrange(120)
    model = index % 40
    shape = 12 * model + chance.randrange(12)
    return {
        "campaign": index + 1,
        "release": index + 1,
        "other": chance.randint(1, 121),
        "model": f"model-{model}",
        "shape": shape + 1,
        "cell": 18 * shape + chance.randint(1, 18),
        "environment": min(index // 40 + 1, 3),
        "offset": 40 * chance.randrange(model // 4 + 1 if index < 80 else 12),
        "sort": chance.choice(["time_us", "status", "config.num_stages"]),
        "card": chance.randint(1, 64),
        "words": chance.choice(["m", "card+a", "4096x2048", f"model-{model}+layer3"]),
    }


def fill(uri):
    run("releases", "--db", uri)
    if not query(uri, "SELECT 1 FROM trials LIMIT 1"):
        print("Generating the history, which takes some minutes.", file=sys.stderr)
        query(uri, Path(__file__).with_name("dashboard_history.sql").read_text())
        query(uri, "VACUUM ANALYZE")


def report_size(uri):
    ((trials, table, indexes, whole),) = query(
        uri,
        "SELECT count(*), pg_table_size('trials'), pg_indexes_size('trials'),"
        " pg_database_size(current_database()) FROM trials",
    )
    print(
        f"{trials:,} trials; bytes per trial: {table / trials:.0f} in the table, "
        f"{indexes / trials:.0f} in its indexes, {whole / trials:.0f} in the whole database"
    )


def measure(dashboard, request, count):
    chance, times = random.Random(0), []
    for turn in range(count):
        path = "/api/v1/" + request.format(**subjects(chance, turn % 2 == 0))
        start = time.perf_counter()
        reply = dashboard.request(path)
        times.append(1000 * (time.perf_counter() - start))
        assert reply.status == 200, f"{path}: {reply.body}"
    times.sort()
    return times[count // 2], times[math.ceil(0.95 * count) - 1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", help="an empty database, or one that an earlier run filled")
    parser.add_argument("--requests", type=int, default=60, help="for each route")
    parser.add_argument("--only", default="", help="the routes with this text")
    given = parser.parse_args()
    with ExitStack() as stack:
        if not (uri := given.db):
            server = Postgres()
            stack.callback(server.remove)
            uri = server.new_database()
        fill(uri)
        report_size(uri)
        dashboard = stack.enter_context(serve("--db", uri))
        print(f"load {os.getloadavg()[0]:.1f}\nmedian ms  p95 ms  route")
        slowest = 0
        for request in (request for request in REQUESTS if given.only in request):
            median, high = measure(dashboard, request, given.requests)
            slowest = max(slowest, high)
            print(f"{median:9.1f} {high:7.1f}  {request}", flush=True)
    print(f"The slowest 95th percentile is {slowest:.0f} ms, and the limit {LIMIT_MS} ms.")
    return slowest > LIMIT_MS


if __name__ == "__main__":
    sys.exit(main())
