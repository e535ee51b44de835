#include "db/pruning.h"

#include "db/query.h"
#include "db/rows.h"

#define ROW struct pruned
static const struct row_type PRUNED = ROW_TYPE(COLUMN(trials), COLUMN(bytes), COLUMN(last_cell));
#undef ROW

/* Few enough that a coordinator which runs the step is not held up. A cell is never split. */
#define CELLS_AT_ONCE "16"
#define TRIALS_AT_ONCE "3000"
/* The fastest configs of each cell and environment keep a trial, for a later search. */
#define BEST_KEPT "5"

static const char STEP[] =
    "WITH sized AS MATERIALIZED (SELECT id, (SELECT count(*) FROM trials WHERE cell_id = c.id)"
    "  FROM cells c WHERE id > $2 ORDER BY id LIMIT " CELLS_AT_ONCE "),"
    "chosen AS (SELECT id FROM (SELECT id, sum(count) OVER (ORDER BY id) - count AS before"
    "  FROM sized) sums WHERE before < " TRIALS_AT_ONCE "),"
    "seen AS MATERIALIZED (SELECT task_id, ordinal, job_id, cell_id, environment_id, config_id,"
    "    final, status, time_us, pg_column_size(t.*) AS bytes"
    "  FROM trials t WHERE cell_id = ANY (ARRAY(TABLE chosen))),"
    "best AS (SELECT task_id, ordinal FROM (SELECT task_id, ordinal,"
    "    row_number() OVER (PARTITION BY cell_id, environment_id ORDER BY time_us, config_id)"
    "  FROM (SELECT DISTINCT ON (cell_id, environment_id, config_id) * FROM seen"
    "    WHERE NOT final AND status = 'ok'"
    "    ORDER BY cell_id, environment_id, config_id, time_us, task_id) each_config) ranked"
    "  WHERE row_number <= " BEST_KEPT "),"
    /* A campaign goes on from the trials of earlier ones with the same request. */
    "in_use AS (SELECT j.id FROM campaigns open JOIN campaigns c USING (request_hash)"
    "  JOIN jobs j ON j.campaign_id = c.id WHERE open.state IN ('running', 'paused')),"
    "old AS (SELECT k.id FROM (SELECT DISTINCT task_id FROM seen) s,"
    "    LATERAL (SELECT * FROM tasks WHERE id = s.task_id LIMIT 1) k"
    "  WHERE k.finished_at < now() - $1 * interval '1 day' AND k.job_id NOT IN (TABLE in_use)"
    /* A final stays whole if it disqualified a config, or if a release has or may yet reuse its
     * decision. Only a recheck's is never reused. */
    "    AND NOT (k.final AND (EXISTS (SELECT FROM wrong_configs WHERE task_id = k.id)"
    "      OR EXISTS (SELECT FROM decisions d JOIN jobs j ON j.id = d.job_id"
    "        JOIN campaigns c ON c.id = j.campaign_id WHERE d.task_id = k.id"
    "        AND (c.request->>'mode' IS DISTINCT FROM 'recheck'"
    "          OR EXISTS (SELECT FROM entry_spans WHERE decision_id = d.id)))))),"
    "doomed AS MATERIALIZED (SELECT task_id, ordinal, bytes FROM seen"
    "  WHERE task_id IN (TABLE old) AND status <> 'wrong'"
    "    AND (task_id, ordinal) NOT IN (TABLE best)),"
    "deleted AS (DELETE FROM trials t USING doomed"
    "  WHERE NOT $3 AND t.task_id = doomed.task_id AND t.ordinal = doomed.ordinal"
    "  RETURNING t.task_id),"
    "noted AS (UPDATE tasks SET pruned = pruned + gone"
    "  FROM (SELECT task_id, count(*) AS gone FROM deleted GROUP BY 1) d WHERE id = task_id) "
    "SELECT count(*) AS trials, sum(bytes)::bigint AS bytes,"
    "  (SELECT max(id) FROM chosen) AS last_cell FROM doomed";

bool db_prune_step(struct db *db, double days, int64_t after_cell, bool dry_run,
                   struct pruned *pruned, struct error *error) {
    struct arena arena = {0};
    size_t count;
    const struct pruned *found =
        db_structs(db, SQL(STEP, sql_real(days), sql_int(after_cell), sql_bool(dry_run)), &PRUNED,
                   &arena, &count, error);
    if (found)
        *pruned = *found;
    arena_clear(&arena);
    return found;
}

bool db_prune_vacuum(struct db *db, struct error *error) {
    /* Giving the file's end back would take a lock that stops a campaign's commits. */
    return db_script(db, "VACUUM (TRUNCATE false) trials", error);
}
