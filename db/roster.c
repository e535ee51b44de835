#include "db/roster.h"

#include "db/rows.h"

#define ROW struct campaign_limits
static const struct row_type LIMITS = ROW_TYPE(COLUMN(id), COLUMN(resumes), COLUMN(priority),
                                               COLUMN(limited), COLUMN(seconds_allowed));
#undef ROW
#define ROW struct roster_worker
static const struct row_type WORKER = ROW_TYPE(COLUMN(id));
#undef ROW
#define ROW struct roster_card
static const struct row_type CARD = ROW_TYPE(COLUMN(host), COLUMN(uuid));
#undef ROW

#define ROW struct campaign_request
static const struct row_type REQUEST =
    ROW_TYPE(COLUMN(pool), COLUMN(device), COLUMN(strategy), COLUMN(recheck), COLUMN(followed),
             COLUMN(seed), COLUMN(budget), COLUMN(serve_flags), COLUMN(traffic), COLUMN(threshold),
             COLUMN(environment), COLUMN(checked));
#undef ROW
#define ROW struct stored_job
static const struct row_type JOB =
    ROW_TYPE(COLUMN(id), COLUMN(built_in), COLUMN(files), COLUMN(space), COLUMN(environment),
             COLUMN(fingerprint), COLUMN(pinned));
#undef ROW
#define ROW struct stored_cell
static const struct row_type CELL =
    ROW_TYPE(COLUMN(id), COLUMN(batch), COLUMN(problem_id), COLUMN(problem));
#undef ROW

#define RUNNING                                                                                    \
    "SELECT id, resumes, priority, deadline IS NOT NULL AS limited,"                               \
    "  extract(epoch FROM deadline - clock_timestamp())::float8 AS seconds_allowed "               \
    "FROM campaigns WHERE state = 'running'"

bool db_roster_read(struct db *db, struct arena *arena, struct roster *roster,
                    struct error *error) {
    return (roster->campaigns = db_structs(
                db,
                SQL("WITH abandoned AS (UPDATE campaigns SET state = 'paused'"
                    "  WHERE state = 'running' AND follow_until < now() RETURNING id) " RUNNING
                    "  AND id NOT IN (TABLE abandoned) ORDER BY id"),
                &LIMITS, arena, &roster->campaign_count, error)) &&
           (roster->drain = db_structs(
                db, SQL("SELECT id FROM workers WHERE drain_requested AND state <> 'gone'"),
                &WORKER, arena, &roster->drain_count, error)) &&
           (roster->drained = db_structs(db, SQL("SELECT host, uuid FROM cards WHERE drained"),
                                         &CARD, arena, &roster->drained_count, error));
}

static bool load_jobs(struct db *db, struct arena *arena, struct stored_campaign *campaign,
                      struct error *error) {
    campaign->jobs = db_structs(
        db,
        SQL("SELECT j.id, k.built_in, k.files, j.space, v.details AS environment, v.fingerprint,"
            "  j.pinned FROM jobs j JOIN kernels k ON k.hash = j.kernel_hash"
            "  LEFT JOIN environments v ON v.id = j.environment_id "
            "WHERE j.campaign_id = $1 ORDER BY j.id",
            sql_int(campaign->limits.id)),
        &JOB, arena, &campaign->job_count, error);
    bool ok = campaign->jobs != NULL;
    for (size_t i = 0; ok && i < campaign->job_count; i++) {
        struct stored_job *job = &campaign->jobs[i];
        ok = (job->cells = db_structs(
                  db,
                  SQL("SELECT c.id, c.batch, c.problem_id,"
                      "  CASE c.batch WHEN min(c.batch) OVER (PARTITION BY p.id) THEN p.problem END"
                      "  AS problem FROM job_cells u JOIN cells c ON c.id = u.cell_id"
                      "  JOIN problems p ON p.id = c.problem_id "
                      "WHERE u.job_id = $1 ORDER BY p.id, c.batch",
                      sql_int(job->id)),
                  &CELL, arena, &job->cell_count, error));
    }
    return ok;
}

/* The limits are read first. If the campaign is resumed meanwhile, they are out of date, and so the
 * next roster has it loaded again. */
bool db_roster_load(struct db *db, int64_t id, struct arena *arena,
                    struct stored_campaign *campaign, struct error *error) {
    size_t count;
    *campaign = (struct stored_campaign){0};
    const struct campaign_limits *limits =
        db_structs(db, SQL(RUNNING " AND id = $1", sql_int(id)), &LIMITS, arena, &count, error);
    if (!limits || count == 0)
        return limits != NULL;
    const struct campaign_request *request = db_structs(
        db,
        SQL("SELECT r->>'pool' AS pool, r->>'device' AS device, r->>'strategy' AS strategy,"
            "  r->>'mode' = 'recheck' AS recheck, r->'followed' AS followed, r->'seed' AS seed,"
            "  r->'budget' AS budget, r->'serve_flags' AS serve_flags, r->'traffic' AS traffic,"
            "  r->'threshold' AS threshold, r->>'environment' AS environment,"
            "  CASE WHEN r ? 'after' THEN (SELECT coalesce(jsonb_object_agg(fingerprint, true), "
            "'{}')"
            "    FROM jobs j JOIN environments v ON v.id = j.environment_id"
            "    WHERE j.campaign_id IN (SELECT jsonb_array_elements(r->'after')::integer))"
            "  END AS checked"
            "  FROM (SELECT request AS r FROM campaigns WHERE id = $1) c",
            sql_int(id)),
        &REQUEST, arena, &count, error);
    if (!request)
        return false;
    *campaign = (struct stored_campaign){*limits, *request};
    json_t *progress =
        db_value(db, SQL("SELECT progress FROM campaigns WHERE id = $1", sql_int(id)), error);
    return (campaign->progress = arena_json(arena, progress)) &&
           load_jobs(db, arena, campaign, error);
}

bool db_roster_progress(struct db *db, const struct progress_record *record, struct error *error) {
    return db_run(db,
                  SQL("WITH stored AS (UPDATE campaigns SET progress = $3"
                      "  WHERE id = $1 AND resumes = $2 AND state IN ('running', 'paused')"
                      "  RETURNING id) "
                      "INSERT INTO campaign_progress (campaign_id, seconds, speedup, binaries) "
                      "SELECT id, ($3->'elapsed')::real, ($3->>'mean_speedup')::real,"
                      "  ($3->'binaries')::integer FROM stored "
                      "WHERE $4 AND jsonb_typeof($3->'mean_speedup') = 'number' "
                      "ON CONFLICT DO NOTHING",
                      sql_int(record->campaign), sql_int(record->resumes),
                      sql_json(record->progress), sql_bool(record->chart)),
                  error);
}

bool db_roster_finish(struct db *db, const struct campaign_end *end, bool *ended,
                      struct error *error) {
    int64_t count = 0;
    bool ok = db_change(db,
                        SQL("UPDATE campaigns SET state = $3, message = $4, finished_at = now() "
                            "WHERE id = $1 AND $2 IN (-1, resumes)"
                            "  AND state IN ('running', 'paused')",
                            sql_int(end->campaign), sql_int(end->resumes), sql_text(end->state),
                            sql_text(end->message)),
                        &count, error);
    *ended = count > 0;
    return ok;
}
