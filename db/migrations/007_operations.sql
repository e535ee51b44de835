-- Who moved a channel, and releases that took their entries from another channel.

ALTER TABLE channel_changes ADD COLUMN actor text,
    DROP CONSTRAINT channel_changes_action_check,
    ADD CHECK (action IN ('publish', 'import', 'rollback', 'promote'));
ALTER TABLE releases ADD COLUMN promoted_from integer REFERENCES releases;

CREATE OR REPLACE VIEW report_releases AS
SELECT r.id AS release, r.device_model, r.channel, h.release IS NOT NULL AS current, r.simulated,
    r.parent, r.campaign_id AS campaign, r.note, r.created_at, r.promoted_from
FROM releases r LEFT JOIN channels h ON h.release = r.id;

CREATE VIEW report_changes AS
SELECT h.id AS change, h.changed_at, h.device_model, h.channel, h.action, h.release,
    lag(h.release) OVER (PARTITION BY h.device_model, h.channel ORDER BY h.id) AS previous,
    CASE h.action WHEN 'promote' THEN r.promoted_from END AS promoted_from, h.actor, r.simulated
FROM channel_changes h JOIN releases r ON r.id = h.release;

-- The releases whose entries a release may hold, with itself.
CREATE FUNCTION release_sources(wanted bigint) RETURNS SETOF integer LANGUAGE sql STABLE AS $$
    WITH RECURSIVE found AS (
        SELECT id, parent, promoted_from FROM releases WHERE id = wanted
        UNION SELECT r.id, r.parent, r.promoted_from
        FROM found JOIN releases r ON r.id IN (found.parent, found.promoted_from))
    SELECT id FROM found
$$;

-- The configs that a final of the channel has found wrong on the release's device model, and that
-- have not won there since.
CREATE FUNCTION found_wrong(in_release bigint, in_channel text)
RETURNS TABLE (cell_id integer, config_id integer, campaign integer) LANGUAGE sql STABLE AS $$
    SELECT w.cell_id, w.config_id, max(j.campaign_id)
    FROM wrong_configs w JOIN jobs j ON j.id = w.job_id JOIN campaigns c ON c.id = j.campaign_id
        JOIN environments v ON v.id = w.environment_id JOIN releases r ON r.id = in_release
    WHERE w.final AND w.confirmed AND c.channel = in_channel AND v.device_model = r.device_model
        AND (r.simulated OR NOT v.simulated)
        AND NOT EXISTS (SELECT FROM decisions d WHERE d.cell_id = w.cell_id
            AND d.config_id = w.config_id AND d.task_id > w.task_id AND d.environment_id IN (
                SELECT id FROM environments WHERE device_model = v.device_model))
    GROUP BY 1, 2
$$;

-- What an imported entry's export said of it. It holds from release `since` on.
CREATE TABLE imported_times (
    cell_id      integer NOT NULL REFERENCES cells,
    config_id    integer NOT NULL REFERENCES configs,
    device_model text NOT NULL,
    since        integer NOT NULL REFERENCES releases,
    times        jsonb NOT NULL,  -- {"time_us", "default_us", "source"}
    PRIMARY KEY (cell_id, config_id, device_model, since)
);

CREATE FUNCTION imported_time(in_release bigint, cell integer, config integer) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT times FROM imported_times t JOIN releases r USING (device_model)
    WHERE r.id = in_release AND cell_id = cell AND config_id = config AND since <= in_release
    ORDER BY since DESC LIMIT 1
$$;

-- The planner expects few cells to be in one release alone, and would pair thousands one by one.
ALTER FUNCTION release_changes SET enable_nestloop = off;

-- An environment's `seen_at` also moves with rechecks that publish nothing.
ALTER TABLE jobs ADD COLUMN bound_at timestamptz;
UPDATE jobs SET bound_at = v.seen_at FROM environments v WHERE v.id = environment_id;

-- A dry run, or one of the rechecks of a mixed fleet.
CREATE FUNCTION is_held_back(c campaigns) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT c.request ? 'dry_run' OR c.request->'after'->0 IS NOT NULL
        OR c.progress ? 'more_environments'
$$;

-- What differs between environments.

CREATE FUNCTION stack_of(details jsonb, notes jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE jsonb_typeof(details->'toolchain') WHEN 'object' THEN details->'toolchain'
            ELSE '{}' END
        || jsonb_strip_nulls(jsonb_build_object('card', details->'device_model',
            'driver', nullif(details->>'driver', ''), 'timing', details->'timing',
            'kernel source', left(details->>'source_hash', 8), 'vLLM', notes->'vllm_version'))
$$;

-- "driver 1.14 -> 1.15, triton 3.6.0 -> 3.7.0", or NULL.
CREATE FUNCTION stack_change(earlier jsonb, later jsonb) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT string_agg(key || ' ' || coalesce(a.value, 'none') || ' -> ' || coalesce(b.value, 'none'),
        ', ' ORDER BY key COLLATE "C")
    FROM jsonb_each_text(earlier) a FULL JOIN jsonb_each_text(later) b USING (key)
    WHERE a.value IS DISTINCT FROM b.value
$$;

-- The same for the environments in which two decisions were timed.
CREATE FUNCTION environment_change(a decisions, b decisions) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT stack_change(stack_of(old.details, a.notes), stack_of(new.details, b.notes))
    FROM environments old, environments new
    WHERE old.id = a.environment_id AND new.id = b.environment_id AND old.id <> new.id
$$;

CREATE FUNCTION time_verdict(a decisions, b decisions) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN a.id IS NULL OR b.id IS NULL THEN 'unmeasured'
        WHEN b.low_us > a.high_us AND b.time_us > a.time_us * 1.02 THEN 'slower'
        WHEN a.low_us > b.high_us AND a.time_us > b.time_us * 1.02 THEN 'faster' ELSE 'same' END
$$;

CREATE FUNCTION cell_models(cell integer) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT coalesce(jsonb_agg(DISTINCT model), '[]')
    FROM (SELECT DISTINCT uses FROM job_cells WHERE cell_id = cell) each_job,
        jsonb_path_query(uses, '$[*].model ? (@ != null)') model
$$;

-- What the last recheck of each entry found wrong with it, in each environment that it ran in.
CREATE TABLE regressions (
    device_model   text NOT NULL,
    channel        text NOT NULL,
    cell_id        integer NOT NULL REFERENCES cells,
    environment_id integer NOT NULL REFERENCES environments,
    job_id         integer NOT NULL REFERENCES jobs,
    first_campaign integer NOT NULL,  -- of the command, which runs one for each environment
    PRIMARY KEY (device_model, channel, cell_id, environment_id)
);

CREATE VIEW report_regressions AS
SELECT g.device_model, g.channel, j.campaign_id AS campaign, a.finished_at, v.simulated,
    g.environment_id AS environment, p.kernel, p.id AS shape, p.label, g.cell_id AS cell, c.batch,
    u.recheck->>'verdict' AS verdict, (u.recheck->>'before_us')::real AS before_us,
    (u.recheck->>'after_us')::real AS after_us
FROM regressions g JOIN jobs j ON j.id = g.job_id JOIN campaigns a ON a.id = j.campaign_id
    JOIN job_cells u ON u.job_id = g.job_id AND u.cell_id = g.cell_id
    JOIN environments v ON v.id = g.environment_id
    JOIN cells c ON c.id = g.cell_id JOIN problems p ON p.id = c.problem_id;

-- A card's past.

ALTER TABLE cards ADD COLUMN drained boolean NOT NULL DEFAULT false,
    ADD COLUMN toolchain jsonb;  -- as its worker's runners have reported it

CREATE TABLE card_events (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    card_id integer NOT NULL REFERENCES cards,
    at      timestamptz NOT NULL DEFAULT now(),
    state   text NOT NULL,
    reason  text,
    driver  text NOT NULL
);
CREATE INDEX ON card_events (card_id, at);

CREATE FUNCTION card_state(card cards) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN card.drained AND card.state IN ('ready', 'slow') THEN 'drained'
        ELSE card.state END
$$;

CREATE FUNCTION note_card_event() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF TG_OP = 'INSERT' OR (card_state(NEW), NEW.driver) <> (card_state(OLD), OLD.driver) THEN
        INSERT INTO card_events (card_id, state, reason, driver)
        VALUES (NEW.id, card_state(NEW), NEW.reason, NEW.driver);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER note_event AFTER INSERT OR UPDATE ON cards
    FOR EACH ROW EXECUTE FUNCTION note_card_event();

-- A task keeps the sums of its trials, which outlast a prune. `pace_us` is a calibration's mean
-- time; all cards of a job calibrate on the same configs.
ALTER TABLE tasks ADD COLUMN trials integer NOT NULL DEFAULT 0,
    ADD COLUMN failures integer NOT NULL DEFAULT 0, ADD COLUMN clock_mhz real,
    ADD COLUMN temperature_c real, ADD COLUMN pace_us real,
    ADD COLUMN pruned integer NOT NULL DEFAULT 0;  -- of its trials

CREATE FUNCTION task_sums(task bigint, calibration boolean)
RETURNS TABLE (trials bigint, failures bigint, clock_mhz float8, temperature_c real, pace_us float8)
LANGUAGE sql STABLE AS $$
    SELECT count(*), count(*) FILTER (WHERE status NOT IN ('ok', 'skipped') AND config_id > 0),
        avg(clock_mhz), max(temperature_c),
        CASE WHEN calibration AND bool_and(coalesce(time_us > 0, false))
            THEN exp(avg(ln(time_us)) FILTER (WHERE time_us > 0)) END
    FROM trials WHERE task_id = task
$$;
UPDATE tasks k SET (trials, failures, clock_mhz, temperature_c, pace_us) =
    (SELECT * FROM task_sums(k.id, k.calibration)) WHERE state = 'done';
CREATE INDEX ON tasks (card_id, finished_at);
CREATE INDEX tasks_paced ON tasks (job_id) WHERE pace_us IS NOT NULL;
CREATE INDEX ON decisions (task_id);
CREATE INDEX ON wrong_configs (cell_id, config_id);
CREATE INDEX ON entry_spans (decision_id);

CREATE OR REPLACE VIEW report_trials AS
SELECT t.task_id AS task, t.ordinal, k.finished_at, j.campaign_id AS campaign, v.device_model,
    v.simulated, t.environment_id AS environment, a.host, p.kernel, p.id AS shape, p.label,
    t.cell_id AS cell, t.batch,
    CASE WHEN k.calibration THEN 'calibration' WHEN NOT t.final THEN 'explore'
         WHEN t.batch = c.batch THEN 'final' ELSE 'ragged' END AS phase,
    g.config, t.status, t.time_us, t.eager_us, t.error, t.compile_seconds, t.registers,
    t.spill_bytes, t.clock_mhz, t.temperature_c, t.disturbed, t.message, t.samples_us,
    k.card_id AS card, a.uuid
FROM trials t JOIN cells c ON c.id = t.cell_id JOIN problems p ON p.id = c.problem_id
    LEFT JOIN environments v ON v.id = t.environment_id LEFT JOIN jobs j ON j.id = t.job_id
    LEFT JOIN configs g ON g.id = t.config_id LEFT JOIN tasks k ON k.id = t.task_id
    LEFT JOIN cards a ON a.id = k.card_id;

CREATE OR REPLACE VIEW report_cards AS
SELECT a.id AS card, a.host, a.uuid, a.device_model, a.device_name, a.backend, a.driver,
    a.simulated, w.pool,
    CASE WHEN w.state = 'gone' OR a.seen_at < now() - interval '2 minutes' THEN 'offline'
         WHEN w.state = 'draining' AND a.state = 'ready' THEN 'draining'
         ELSE card_state(a) END AS state,
    a.reason, a.clock_mhz, a.temperature_c, a.power_w, a.throttle, a.trials_per_second, a.seen_at,
    a.toolchain
FROM cards a LEFT JOIN workers w ON w.id = a.worker_id;

CREATE OR REPLACE VIEW report_entries AS
SELECT e.release, r.device_model, r.channel, r.current, coalesce(v.simulated, false) AS simulated,
    p.kernel, p.id AS shape, p.label, p.problem, e.cell_id AS cell, c.batch, g.config, e.in_file,
    coalesce(d.origin, 'import') AS origin, d.environment_id AS environment, d.time_us,
    d.default_us, d.shipped_us, d.vendor_us, d.default_us / nullif(d.time_us, 0) AS speedup, d.error,
    CASE WHEN e.decision_id IS NULL THEN imported_time(e.release, e.cell_id, e.config_id) END
        AS imported
FROM release_entries e JOIN report_releases r USING (release)
    JOIN cells c ON c.id = e.cell_id JOIN problems p ON p.id = c.problem_id
    LEFT JOIN configs g ON g.id = e.config_id LEFT JOIN decisions d ON d.id = e.decision_id
    LEFT JOIN environments v ON v.id = d.environment_id;
