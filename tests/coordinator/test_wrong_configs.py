"""What the database remembers of wrong configs, of checks, and of ids."""

import pytest
from cluster import Cluster
from harness import MOCK, mock_script, run

SPACE = ("--batch-sizes", "1", "--space", "BLOCK_SIZE_M=16,64", "--search", "exhaustive")
FIXED = {"BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 32, "num_warps": 4}
FIXED |= {"num_stages": 2}
SMALL_TILE_IS_WRONG = [{"do": "wrong", "when": {"BLOCK_SIZE_M": 16}}]


@pytest.fixture
def tune(database, sql):
    """Gives the tile that won, which is 16 where both are right."""

    def winner(shape, status=0, **script):
        fixed = [f"--space={name}={value}" for name, value in FIXED.items()]
        flags = ["--shape", shape, *SPACE, *fixed, "--db", database]
        run("tune", *flags, env=mock_script(**script), status=status)
        return sql("""SELECT config->'BLOCK_SIZE_M' FROM decisions
                      JOIN configs ON configs.id = config_id
                      WHERE job_id = (SELECT max(id) FROM jobs)""")

    return winner


def test_a_wrong_config_stays_barred_in_its_environment_without_its_trials(tune, sql):
    assert tune("512x512", faults=SMALL_TILE_IS_WRONG) == [(64,)]
    assert sql("SELECT DISTINCT final, confirmed FROM wrong_configs") == [(False, True)]
    sql("DELETE FROM trials RETURNING 1")
    assert tune("1024x512") == [(64,)]
    assert tune("1024x512", version="2") == [(16,)]


def test_nothing_is_barred_where_every_config_was_wrong(tune, sql):
    assert tune("512x512", status=1, faults=[{"do": "wrong"}]) == []
    assert sql("SELECT DISTINCT confirmed FROM wrong_configs") == [(False,)]
    assert tune("512x512") == [(16,)]


def test_only_new_rows_use_up_ids(scratch, database):
    with Cluster(scratch, database) as cluster:
        cluster.start_coordinator().wait_for("listening on")
        for seed in range(2):
            worker = cluster.start_worker("north", env=MOCK)
            cluster.operate("tune", "--shape=512x512", "--batch-sizes=1", f"--seed={seed}",
                            "--budget=4")  # fmt: skip
            worker.terminate()
            worker.wait()
        for table in ("cards", "environments", "problems", "cells", "configs", "decisions"):
            used = cluster.value(f"SELECT last_value FROM {table}_id_seq")
            assert used == cluster.value(f"SELECT count(*) FROM {table}"), table


def test_the_shipped_entry_stays_in_a_final_whose_finalists_are_replaced(database, sql):
    """All but the default are slow at the ragged size, and the shipped entry is best at its own."""
    shipped = FIXED | {"BLOCK_SIZE_M": 16, "GROUP_SIZE_M": 1, "num_stages": 7}
    faults = [{"do": "slow", "factor": 9, "when": {"batch": 15, "GROUP_SIZE_M": 1}}]
    faults += [{"do": "slow", "factor": 0.5, "when": {"num_stages": 7}}]
    flags = ("--shape=512x512", "--batch-sizes=16", "--space=GROUP_SIZE_M=1", "--db", database)
    run("tune", *flags, env=mock_script(shipped=shipped, faults=faults))
    assert sql("SELECT count(DISTINCT task_id) > 1 FROM trials WHERE final") == [(True,)]
    assert sql("SELECT origin FROM decisions") == [("shipped",)]
