"""The rules of docs/architecture.md: which folder may use which, and where SQL and I/O live."""

import re
import subprocess

import pytest
from harness import BUILD, ROOT

# What each part may include, beside itself and common/base.
USES = {
    "common/base": "",
    "common/kernel": "",
    "common/model": "common/kernel",
    "common/release": "common/kernel",
    "common/records": "common/kernel",
    "common/proof": "",
    "engine": "common/kernel common/model common/release",
    "proto": "common/kernel",
    "db": "common/kernel common/release common/records",
    "worker/device": "engine",
    "worker/runners": "common/kernel worker/device",
    "worker/child": "common/kernel worker/device",
    "worker/compile": "common/kernel worker/child",
    "worker/task": "common/kernel engine proto worker/child worker/compile",
    "worker/slot": "common/kernel proto worker/device worker/child worker/compile worker/task",
    "worker/daemon": "worker/child worker/slot",
    "worker/doctor": """common/kernel engine worker/device worker/child worker/task worker/slot
                        worker/daemon""",
    "coordinator/search": "common/kernel",
    "coordinator/replay": "common/kernel coordinator/search",
    "coordinator/core": "common/kernel common/records proto coordinator/search",
    "coordinator/release": "common/kernel common/release engine db",
    "coordinator/service": """common/kernel common/release common/proof engine db
                              coordinator/release""",
    "coordinator/server": "proto db coordinator/core coordinator/release coordinator/service",
    "coordinator/dashboard": "common/kernel common/release db coordinator/release",
    "cli": """common/kernel common/model engine proto db worker/device worker/daemon worker/doctor
              coordinator/replay coordinator/release coordinator/service coordinator/server
              coordinator/search
              coordinator/dashboard common/release common/proof worker/slot""",
}
SQL = re.compile(r'"\s*(SELECT|INSERT|UPDATE|DELETE|COPY \w+) |db/query\.h|libpq-fe')
# All that the core and the search may call beyond each other: computation on memory.
PURE = re.compile(
    r"""__\w+ | _GLOBAL_OFFSET_TABLE_ | free | qsort(_r)? | bsearch | v?snprintf | (mem|str)\w+
    | (exp2?|log2?|pow|sqrt|fm(in|ax)|fabs|erfc?|floor|ceil|l?round|tanh)f?
    | x(calloc|realloc|strdup|asprintf) | array_grow | error_(set|prefix) | hash_\w+
    | json_(?!read_file|print|dumpf|dump_file|loadf|load_file)\w+
    | kernel_(cost|free|from_files|released\w*|rules_\w+|same_parameters) | card_matches
    | built_in_priors
    | (arena|config)_\w+ | g_hash_table_\w+ | g_(int64|str)_(hash|equal)
    | (race|rng|space|stats|text|trial|wire)_\w+""",
    re.VERBOSE,
)
MAX_LINES = 450


def sources(*suffixes):
    folders = {part.split("/")[0] for part in USES}
    paths = [path for folder in sorted(folders) for path in (ROOT / folder).rglob("*")]
    return {str(p.relative_to(ROOT)): p.read_text() for p in paths if p.suffix in suffixes}


def part_of(path):
    return max((part for part in USES if path.startswith(part + "/")), key=len, default=None)


def test_parts_depend_on_each_other_one_way():
    order = list(USES)
    for part, used in USES.items():
        assert all(order.index(other) < order.index(part) for other in used.split()), part
    for path, text in sources(".c", ".h").items():
        allowed = {"common/base", part_of(path), *USES[part_of(path)].split()}
        for header in re.findall(r'^#include "(\w+/.*)"', text, re.MULTILINE):
            assert part_of(header) in allowed, f"{path} includes {header}"


def test_the_core_can_be_read_from_the_bottom_up():
    table = (ROOT / "docs/core.md").read_text().split("## Files")[1]
    order = re.findall(r"`(\w+)`", table)
    for path in (ROOT / "coordinator/core").iterdir():
        text = path.read_text()
        for used in re.findall(r'#include "coordinator/core/(\w+)', text):
            assert order.index(used) <= order.index(path.stem), f"{path.name} includes {used}.h"
        assert bool(re.search(r"job->phase [-+]?= ", text)) == (path.name == "phase.c"), path.name


def test_sql_is_written_only_in_db():
    speakers = {part_of(path) for path, text in sources(".c", ".h").items() if SQL.search(text)}
    assert speakers | set(map(part_of, sources(".sql"))) == {"db"}


def test_the_core_and_the_search_do_no_io():
    objects = [
        BUILD / "CMakeFiles" / f"tf_{part}.dir" / f"{source.relative_to(ROOT)}.o"
        for part in ("core", "search")
        for source in (ROOT / "coordinator" / part).glob("*.c")
    ]

    def symbols(flag):
        return set(subprocess.check_output(["nm", "-j", flag, *objects], text=True).split())

    calls = symbols("--undefined-only") - symbols("--defined-only")
    # Ubuntu's compiler turns `printf` into `__printf_chk`.
    plain = {re.sub(r"^__(\w+)_chk$", r"\1", call) for call in calls}
    assert "xcalloc" in plain
    assert [call for call in plain if not PURE.fullmatch(call)] == []


@pytest.mark.parametrize("suffix", [".c", ".h", ".py", ".js"])
def test_no_file_has_outgrown_one_job(suffix):
    assert [path for path, text in sources(suffix).items() if text.count("\n") > MAX_LINES] == []


def test_every_header_says_what_it_is_for():
    assert [path for path, text in sources(".h").items() if not text.startswith("/* ")] == []
