-- A config gave a wrong result. Trials may be pruned; these rows stay.
CREATE TABLE wrong_configs (
    task_id        bigint NOT NULL,
    cell_id        integer NOT NULL REFERENCES cells,
    config_id      integer NOT NULL REFERENCES configs,
    job_id         integer NOT NULL REFERENCES jobs,
    environment_id integer NOT NULL REFERENCES environments,
    final          boolean NOT NULL,
    -- Another config was right on the cell: in the same final or, after an explore trial, as the
    -- job's winner. Where none was, the card or the reference may be at fault.
    confirmed      boolean NOT NULL,
    message        text,
    PRIMARY KEY (task_id, cell_id, config_id)
);
CREATE INDEX ON wrong_configs (job_id);
CREATE INDEX ON wrong_configs (environment_id, config_id);

INSERT INTO wrong_configs
SELECT DISTINCT ON (t.task_id, t.cell_id, t.config_id)
    t.task_id, t.cell_id, t.config_id, t.job_id, t.environment_id, t.final,
    CASE WHEN t.final
        THEN EXISTS (SELECT FROM trials
                     WHERE task_id = t.task_id AND status = 'ok' AND config_id <> t.config_id)
        ELSE EXISTS (SELECT FROM decisions
                     WHERE job_id = t.job_id AND cell_id = t.cell_id
                         AND environment_id = t.environment_id AND config_id <> t.config_id) END,
    t.message
FROM trials t WHERE t.status = 'wrong' AND t.config_id IS NOT NULL
ORDER BY t.task_id, t.cell_id, t.config_id, t.ordinal;

-- `checks` has the bits of `enum trial_check`, and `reference` says what the output was compared
-- with. Both are NULL from a worker of 0.1.0, which checked the output alone.
ALTER TABLE trials ADD COLUMN checks integer, ADD COLUMN reference text;
ALTER TABLE decisions ADD COLUMN checks integer, ADD COLUMN reference text;

-- 0.1.0 used up an id whenever it stored a known card again. New cards are numbered from the start
-- of the longest run of unused ids.
SELECT setval(pg_get_serial_sequence('cards', 'id'), id + 1, false)
FROM (SELECT id, lead(id, 1, 2147483647) OVER (ORDER BY id) - id AS unused
      FROM (SELECT id FROM cards UNION SELECT 0) ids) runs
ORDER BY unused DESC LIMIT 1;
