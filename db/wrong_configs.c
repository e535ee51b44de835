#include "db/wrong_configs.h"

#include "db/rows.h"

#define ROW struct wrong_config
static const struct row_type WRONG =
    ROW_TYPE(COLUMN(task_id), COLUMN(job_id), COLUMN(environment_id), COLUMN(cell_id),
             COLUMN(config), COLUMN(final), COLUMN(confirmed), COLUMN(message));
#undef ROW

bool db_wrong_add(struct db *db, const struct wrong_config *wrongs, size_t count,
                  struct error *error) {
    json_t *rows = rows_json(&WRONG, wrongs, count);
    /* A final may find a config wrong twice: at the cell's batch size and at the ragged one. */
    bool ok =
        count == 0 ||
        db_run(db,
               SQL("INSERT INTO wrong_configs (task_id, cell_id, config_id, job_id,"
                   "  environment_id, final, confirmed, message) "
                   "SELECT task_id, cell_id, g.id, job_id, environment_id, final, confirmed,"
                   "  message FROM jsonb_to_recordset($1) AS r (task_id bigint,"
                   "    cell_id integer, config jsonb, job_id integer, environment_id integer,"
                   "    final boolean, confirmed boolean, message text)"
                   "  JOIN configs g USING (config) ON CONFLICT DO NOTHING",
                   sql_json(rows)),
               error);
    json_decref(rows);
    return ok;
}

bool db_wrong_confirm(struct db *db, int64_t job, struct error *error) {
    return db_run(db,
                  SQL("UPDATE wrong_configs w SET confirmed = true FROM decisions d "
                      "WHERE w.job_id = $1 AND NOT w.final AND NOT w.confirmed"
                      "  AND (d.job_id, d.cell_id, d.environment_id) ="
                      "    (w.job_id, w.cell_id, w.environment_id) AND d.config_id <> w.config_id",
                      sql_int(job)),
                  error);
}

/* One row for each config, apart from the job's own finals. An environment names the kernel's
 * source, but a user who mends an adapter or a tolerance changes only the folder's hash. */
bool db_wrong_read(struct db *db, struct arena *arena, struct job_history *history,
                   struct error *error) {
    history->wrongs = db_structs(
        db,
        SQL("SELECT DISTINCT ON (w.config_id, CASE WHEN w.job_id = j.id AND w.final"
            "    THEN w.task_id END)"
            "  w.job_id, w.cell_id, g.config, w.final, w.confirmed, w.message "
            "FROM jobs j JOIN kernels k ON k.hash = j.kernel_hash"
            "  JOIN wrong_configs w ON w.environment_id = j.environment_id"
            "  JOIN jobs finder ON finder.id = w.job_id JOIN configs g ON g.id = w.config_id "
            "WHERE j.id = $1 AND (w.job_id = j.id"
            "  OR (w.confirmed AND (k.built_in OR finder.kernel_hash = j.kernel_hash)))",
            sql_int(history->job)),
        &WRONG, arena, &history->wrong_count, error);
    return history->wrongs;
}
