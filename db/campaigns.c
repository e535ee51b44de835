#include "db/campaigns.h"

#include "common/base/json.h"
#include "db/query.h"
#include "db/queue.h"

#define FOLLOW_TIME "interval '15 seconds'"
/* The two times that a request, $2, sets. */
#define FOLLOW_UNTIL "CASE WHEN ($2->'followed')::boolean THEN now() + " FOLLOW_TIME " END"
#define DEADLINE "now() + nullif(($2->'time_limit')::float8, 0) * interval '1 second'"

/* A campaign that is being served only takes the new limits. Any other starts afresh from what is
 * stored, free to move to another environment. */
static bool resume(struct db *db, const char *hash, const json_t *request, int64_t *id,
                   struct error *error) {
    return db_int(
        db,
        SQL("WITH found AS (SELECT id, state = 'paused' OR follow_until IS NOT NULL"
            "    OR progress->>'blocked' IS NOT NULL AS afresh FROM campaigns"
            "  WHERE request_hash = $1 AND state IN ('running', 'paused') FOR UPDATE),"
            "freed AS (UPDATE jobs SET pinned = false"
            "  WHERE campaign_id IN (SELECT id FROM found WHERE afresh)) "
            "UPDATE campaigns c SET state = 'running', request = $2, name = $2->>'name',"
            "  priority = ($2->'priority')::integer, follow_until = " FOLLOW_UNTIL ","
            "  deadline = CASE WHEN afresh OR deadline IS NULL"
            "    OR $2->'time_limit' <> request->'time_limit' THEN " DEADLINE " ELSE deadline END,"
            "  resumes = resumes + afresh::integer, progress = progress - 'blocked' - 'refused' "
            "FROM found WHERE c.id = found.id RETURNING c.id",
            sql_text(hash), sql_json(request)),
        id, error);
}

#define WANTED                                                                                     \
    "WITH wanted AS (SELECT * FROM ROWS FROM (jsonb_to_recordset($2)"                              \
    "  AS (problem jsonb, batches integer[], uses jsonb)) WITH ORDINALITY) "

static bool add_cells(struct db *db, int64_t job, const char *kernel, const json_t *problems,
                      struct error *error) {
    static const char *const steps[] = {
        WANTED "INSERT INTO problems (kernel, problem) SELECT $1, problem FROM wanted w "
               "WHERE NOT EXISTS (SELECT FROM problems WHERE kernel = $1 AND problem = w.problem) "
               "ORDER BY ordinality ON CONFLICT DO NOTHING",
        WANTED "INSERT INTO cells (problem_id, batch) SELECT p.id, m "
               "FROM wanted w JOIN problems p ON p.kernel = $1 AND p.problem = w.problem,"
               "  unnest(batches) m "
               "WHERE NOT EXISTS (SELECT FROM cells WHERE problem_id = p.id AND batch = m) "
               "ORDER BY p.id, m ON CONFLICT DO NOTHING",
        WANTED "INSERT INTO job_cells (job_id, cell_id, uses) SELECT $3, c.id, w.uses "
               "FROM wanted w JOIN problems p ON p.kernel = $1 AND p.problem = w.problem"
               "  JOIN cells c ON c.problem_id = p.id AND c.batch = ANY (batches) "
               "ON CONFLICT DO NOTHING",
    };
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        if (!db_run(db, SQL(steps[i], sql_text(kernel), sql_json(problems), sql_int(job)), error))
            return false;
    return true;
}

static bool add_job(struct db *db, int64_t campaign, const json_t *job, struct error *error) {
    const char *kernel = json_get_string(job, "kernel", NULL);
    int64_t id;
    return db_int(db,
                  SQL("WITH kept AS (INSERT INTO kernels (hash, name, built_in, files)"
                      "  VALUES ($3, $2, $4, $5) ON CONFLICT (hash) DO UPDATE SET built_in = true"
                      "  WHERE $4 AND NOT kernels.built_in) "
                      "INSERT INTO jobs (campaign_id, kernel, kernel_hash, space, settings_hash) "
                      "VALUES ($1, $2, $3, $6, $7) RETURNING id",
                      sql_int(campaign), sql_text(kernel),
                      sql_text(json_get_string(job, "kernel_hash", NULL)),
                      sql_bool(json_get_bool(job, "built_in")),
                      sql_json(json_object_get(job, "files")),
                      sql_json(json_object_get(job, "space")),
                      sql_text(json_get_string(job, "settings_hash", NULL))),
                  &id, error) &&
           add_cells(db, id, kernel, json_object_get(job, "problems"), error);
}

static bool add_campaign(struct db *db, const char *hash, const json_t *request, const json_t *jobs,
                         int64_t *id, struct error *error) {
    bool ok = db_int(db,
                     SQL("INSERT INTO campaigns (request_hash, request, name, channel, priority,"
                         "  device_model, follow_until, deadline) "
                         "VALUES ($1, $2, $2->>'name', $2->>'channel', ($2->'priority')::integer,"
                         "  $2->>'device', " FOLLOW_UNTIL ", " DEADLINE ") RETURNING id",
                         sql_text(hash), sql_json(request)),
                     id, error);
    for (size_t i = 0; ok && i < json_array_size(jobs); i++)
        ok = add_job(db, *id, json_array_get(jobs, i), error);
    return ok;
}

json_t *db_campaign_submit(struct db *db, const char *hash, const json_t *request,
                           const json_t *jobs, struct error *error) {
    if (!db_begin(db, error))
        return NULL;
    int64_t resumed = 0, added = 0;
    bool ok =
        db_run(db, SQL("SELECT pg_advisory_xact_lock(hashtext('tunefleet submit'))"), error) &&
        resume(db, hash, request, &resumed, error) &&
        (resumed || add_campaign(db, hash, request, jobs, &added, error)) &&
        db_queue_notify(db, error);
    if (!db_end(db, ok, error))
        return NULL;
    return json_pack("{sI sb}", "campaign", (json_int_t)(resumed ? resumed : added), "resumed",
                     resumed != 0);
}

json_t *db_campaign_status(struct db *db, int64_t campaign, struct error *error) {
    return db_rows(db,
                   SQL("SELECT id AS campaign, name, request->>'mode' AS mode,"
                       "  CASE WHEN state = 'running' AND follow_until < now() THEN 'paused'"
                       "    ELSE state END AS state,"
                       "  channel, request->>'pool' AS pool, priority, device_model, release,"
                       "  EXISTS (SELECT FROM releases WHERE campaign_id = c.id) AS changed,"
                       "  message, created_at, finished_at, progress FROM campaigns c "
                       "WHERE id = $1 OR ($1 = 0 AND (state IN ('running', 'paused')"
                       "  OR id IN (SELECT id FROM campaigns ORDER BY id DESC LIMIT 20))) "
                       "ORDER BY id",
                       sql_int(campaign)),
                   error);
}

bool db_campaign_follow(struct db *db, int64_t campaign, struct error *error) {
    /* Also revives one that an outage paused. Most calls find time enough left, and write nothing.
     */
    return db_run(db,
                  SQL("UPDATE campaigns SET state = 'running', follow_until = now() + " FOLLOW_TIME
                      " WHERE id = $1 AND state IN ('running', 'paused')"
                      "  AND follow_until < now() + " FOLLOW_TIME " * 0.8",
                      sql_int(campaign)),
                  error);
}

bool db_campaign_stop(struct db *db, int64_t campaign, const char *state, struct error *error) {
    return db_run(db,
                  SQL("UPDATE campaigns SET state = $2, follow_until = NULL,"
                      "  finished_at = CASE $2 WHEN 'cancelled' THEN now() END,"
                      "  progress = progress - 'blocked' - 'refused' - 'seconds_left' "
                      "WHERE id = $1 AND state IN ('running', 'paused')",
                      sql_int(campaign), sql_text(state)),
                  error) &&
           db_queue_notify(db, error);
}
