"""The history that the dashboard's tests look at, made by real campaigns on the mock runner.

campaign 1, release 1  a model, with configs that fail and one cell that cannot run
campaign 2             a recheck that changes nothing, and is given one finding
campaign 3, release 2  a new toolchain: one known shape, faster at batch 1 and slower at 16, and
                       one new shape; the other cells go stale
release 3              an import for another device
"""

import json

from harness import ROOT, mock_script, run
from postgres import query

CAMPAIGN = """=1+1 <img src=x onerror="alert(1)"> "night" 'run' \\"""
DEVICE = """<script>alert("card")</script> O'Card & "Co\""""
MESSAGE = "@error: <b>\"tile\"</b> is too large\n    line 2, with 'quotes' </pre>"
MODEL = "qwen3-8b-fp8"
IMPORTED_DEVICE = "NVIDIA H100 80GB HBM3"
IMPORTED_NAME = (
    "N=2048,K=512,device_name=NVIDIA_H100_80GB_HBM3,dtype=fp8_w8a8,block_shape=[128,128].json"
)
SPACE = {
    "BLOCK_SIZE_M": "16,64",
    "BLOCK_SIZE_N": "32,64,128",
    "BLOCK_SIZE_K": "128",
    "GROUP_SIZE_M": "32",
    "num_warps": "4",
    "num_stages": "2,8",
}
SEARCH = ["--search=exhaustive", *(f"--space={name}={values}" for name, values in SPACE.items())]
PROOF = ROOT / "tests" / "data" / "serving" / "stand-in-proof.json"
FAULTS = [
    {
        "op": "compile",
        "do": "compile_error",
        "when": {"BLOCK_SIZE_N": 128, "num_stages": 8},
        "message": MESSAGE,
    },
    {"do": "wrong", "when": {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "num_stages": 8}},
    {"op": "inputs", "do": "out_of_memory", "when": {"N": 24576, "batch": 64}},
]
NEW_TOOLCHAIN = [
    {"do": "slow", "factor": 0.5, "when": {"batch": 1}},
    {"do": "slow", "factor": 1.5, "when": {"batch": 16}},
]


def rename_device(uri):
    """The simulated card has a fixed name, so the awkward one is put in afterwards."""
    for table in ("environments", "cards"):
        query(uri, f"UPDATE {table} SET device_name = %s", DEVICE)
    for table in ("environments", "cards", "campaigns", "releases", "channels", "channel_changes"):
        statement = f"UPDATE {table} SET device_model = %s WHERE device_model = 'Simulated card'"
        query(uri, statement, DEVICE)


REGRESSION = """
WITH found AS (
    UPDATE job_cells SET recheck = recheck || jsonb_build_object('verdict', 'slower',
        'after_us', 1.3 * (recheck->>'before_us')::real)
    WHERE recheck IS NOT NULL AND cell_id = 2 RETURNING job_id, cell_id)
INSERT INTO regressions SELECT v.device_model, 'main', cell_id, v.id, job_id, 2
FROM found JOIN jobs j ON j.id = job_id JOIN environments v ON v.id = j.environment_id"""


def make_history(uri, folder):
    def tunefleet(*args, status=0, **script):
        env = {**mock_script(vendor=True, **script), "TUNEFLEET_LOCK_DIR": folder}
        run(*args, "--db", uri, "--state", folder / "state", env=env, status=status)

    batches = "--batch-sizes=1,16,64"
    tunefleet(
        "tune", "--model", MODEL, batches, *SEARCH, "--name", CAMPAIGN, faults=FAULTS, status=1
    )
    tunefleet("recheck")
    shapes = ["--shape=4096x4096", "--shape=576x2048"]
    tunefleet("tune", *shapes, batches, *SEARCH, version="2", faults=NEW_TOOLCHAIN)
    config = {name: int(values.split(",")[0]) for name, values in SPACE.items()}
    (folder / IMPORTED_NAME).write_text(json.dumps({"1": config, "16": config}))
    query(uri, REGRESSION)
    tunefleet("import", folder / IMPORTED_NAME)
    rename_device(uri)
    proof = json.loads(PROOF.read_text()) | {"model": MODEL, "serve_flags": MESSAGE}
    query(uri, "INSERT INTO proofs (release, document) VALUES (1, %s)", json.dumps(proof))


def find_cell(uri, label, batch):
    """Gives the ids of the shape and of the cell."""
    statement = (
        "SELECT p.id, c.id FROM cells c JOIN problems p ON p.id = c.problem_id "
        "WHERE p.label = %s AND c.batch = %s"
    )
    (ids,) = query(uri, statement, label, batch)
    return ids
