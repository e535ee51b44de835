"""What must hold in the database after any run, however it was disturbed."""

import re

from harness import mock_script, wait_until

ACKNOWLEDGEMENT = re.compile(r"acknowledged task=(\d+) trials=(\d+) stored=(true|false)")
# The fastest configs give wrong answers, so a lost check would show in the release.
WRONG = {"num_stages": 3}

# Each lists the rows that break it.
INVARIANTS = {
    "every campaign is done": "SELECT id, state, message FROM campaigns WHERE state <> 'done'",
    "every cell has a winner": """
        SELECT job_id, cell_id FROM job_cells EXCEPT SELECT job_id, cell_id FROM decisions""",
    "every winner is published": """
        SELECT c.id, d.cell_id FROM campaigns c
        JOIN jobs j ON j.campaign_id = c.id JOIN decisions d ON d.job_id = j.id
        EXCEPT SELECT c.id, cell_id FROM campaigns c JOIN release_entries USING (release)""",
    "a campaign publishes once": """
        SELECT campaign_id FROM releases GROUP BY 1 HAVING count(*) > 1""",
    "no lease outlives its campaign": "SELECT id FROM tasks WHERE state = 'leased'",
    "a lease that ended has no trials": """
        SELECT DISTINCT task_id FROM trials EXCEPT SELECT id FROM tasks WHERE state = 'done'""",
    "no trial counts twice": """
        SELECT tasks.job_id, cell_id, config_id FROM trials JOIN tasks ON tasks.id = task_id
        WHERE NOT tasks.final AND NOT calibration GROUP BY 1, 2, 3 HAVING count(*) > 1""",
    "a published entry rests on a checked trial of a completed lease": """
        SELECT release, cell_id FROM release_entries e WHERE NOT EXISTS (
            SELECT FROM decisions d
            JOIN tasks ON tasks.id = d.task_id AND tasks.state = 'done'
            JOIN trials t USING (task_id, cell_id, config_id)
            WHERE d.id = e.decision_id AND t.status = 'ok' AND t.error IS NOT NULL)""",
    "no wrong config is published": f"""
        SELECT release, cell_id FROM release_entries JOIN configs ON configs.id = config_id
        WHERE config ->> 'num_stages' = '{WRONG["num_stages"]}'""",
}


def runners(**script):
    """The variables of a worker whose mock runners have the planted error."""
    return mock_script(faults=[{"do": "wrong", "when": WRONG}], **script)


def campaign(number, budget=24):
    """Each number has shapes of its own, so that no work is reused."""
    shapes = [f"--shape={512 * (number + 1)}x{k}" for k in (512, 2048)]
    space = ["--space=num_stages=2,3,4", "--space=num_warps=2,4,8"]
    return [*shapes, *space, "--batch-sizes=1,16,64,256", f"--budget={budget}", f"--seed={number}"]


def trial_count(cluster):
    return cluster.value("SELECT count(*) FROM trials")


def running_campaigns(cluster):
    return cluster.value("SELECT count(*) FROM campaigns WHERE state = 'running'")


def audit(cluster):
    """Waits for the campaigns to end. Gives the number of trials that workers saw acknowledged."""
    wait_until(lambda: not running_campaigns(cluster), 600, "the campaigns to end")
    for rule, statement in INVARIANTS.items():
        assert not cluster.sql(statement), rule
    assert cluster.value("SELECT count(*) FROM trials WHERE status = 'wrong'") > 0
    stored = dict(cluster.sql("SELECT task_id, count(*) FROM trials GROUP BY 1"))
    seen = ACKNOWLEDGEMENT.findall(cluster.logs("worker"))
    assert len({task for task, _, _ in seen}) == len(seen), "a task's id was used twice"
    promised = {int(task): int(count) if kept == "true" else 0 for task, count, kept in seen}
    assert {task: stored.get(task, 0) for task in promised} == promised
    assert sum(promised.values()) > 0
    return sum(promised.values())
