#include "db/rechecks.h"

#include "db/query.h"

json_t *db_recheck_jobs(struct db *db, int64_t release, const json_t *wanted, struct error *error) {
    return db_rows(
        db,
        SQL("WITH wanted AS (SELECT * FROM jsonb_to_recordset($2)"
            "  AS w (kernel text, problem jsonb, batches integer[])),"
            "measured AS (SELECT p.id, p.kernel, p.problem, max(d.job_id) AS job,"
            "    jsonb_agg(c.batch ORDER BY c.batch) AS batches,"
            "    (array_agg(u.uses ORDER BY d.id DESC))[1] AS uses"
            "  FROM release_entries e JOIN decisions d ON d.id = e.decision_id"
            "    JOIN job_cells u ON u.job_id = d.job_id AND u.cell_id = d.cell_id"
            "    JOIN cells c ON c.id = e.cell_id JOIN problems p ON p.id = c.problem_id"
            "  WHERE e.release = $1 AND ($2 IS NULL OR EXISTS (SELECT FROM wanted w"
            "    WHERE w.kernel = p.kernel AND coalesce(w.problem = p.problem, true)"
            "      AND coalesce(c.batch = ANY (w.batches), true)))"
            "  GROUP BY p.id) "
            "SELECT m.kernel, k.built_in, k.files, j.space, m.problems "
            "FROM (SELECT kernel, max(job) AS job, json_agg(json_build_object('problem', problem,"
            "    'batches', batches, 'uses', uses) ORDER BY id) AS problems"
            "  FROM measured GROUP BY kernel) m"
            "  JOIN jobs j ON j.id = m.job JOIN kernels k ON k.hash = j.kernel_hash ORDER BY 1",
            sql_int(release), sql_json(wanted)),
        error);
}

json_t *db_recheck_cells(struct db *db, int64_t campaign, struct error *error) {
    return db_rows(
        db,
        SQL("SELECT p.kernel, p.problem, c.batch, u.recheck->>'verdict' AS verdict,"
            "  u.recheck->'before_us' AS before_us, u.recheck->'after_us' AS after_us,"
            "  CASE WHEN u.recheck->>'verdict' <> 'same' THEN d.time_us END AS retuned_us "
            "FROM jobs j JOIN job_cells u ON u.job_id = j.id"
            "  JOIN cells c ON c.id = u.cell_id JOIN problems p ON p.id = c.problem_id"
            "  LEFT JOIN decisions d ON d.job_id = j.id AND d.cell_id = c.id "
            "WHERE j.campaign_id = $1 AND u.recheck IS NOT NULL "
            "ORDER BY p.kernel, p.id, c.batch",
            sql_int(campaign)),
        error);
}

json_t *db_recheck_environment(struct db *db, int64_t campaign, struct error *error) {
    return db_row(
        db,
        SQL("SELECT (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jobs j"
            "    JOIN environments v ON v.id = j.environment_id,"
            "    jsonb_each(stack_of(v.details, (SELECT notes FROM decisions WHERE job_id = j.id"
            "      LIMIT 1)) - ARRAY['card', 'timing', 'kernel source'])"
            "  WHERE j.campaign_id = $1) AS stack,"
            "(SELECT coalesce(json_agg(DISTINCT a.host), '[]') FROM jobs j"
            "    JOIN tasks k ON k.job_id = j.id JOIN cards a ON a.id = k.card_id"
            "  WHERE j.campaign_id = $1) AS hosts",
            sql_int(campaign)),
        error);
}

bool db_recheck_record(struct db *db, int64_t campaign, struct error *error) {
#define CHECKED                                                                                    \
    "WITH checked AS (SELECT v.device_model, c.channel, u.cell_id, j.environment_id,"              \
    "    j.id AS job_id, coalesce((c.request->'after'->0)::integer, c.id) AS first_campaign,"      \
    "    u.recheck->>'verdict' AS verdict"                                                         \
    "  FROM campaigns c JOIN jobs j ON j.campaign_id = c.id JOIN job_cells u ON u.job_id = j.id"   \
    "    JOIN environments v ON v.id = j.environment_id"                                           \
    "  WHERE c.id = $1 AND c.request->>'mode' = 'recheck' AND u.recheck IS NOT NULL) "
    /* A recheck that names one environment says nothing of the others. */
    return db_run(db,
                  SQL(CHECKED "DELETE FROM regressions g USING checked n, campaigns c "
                              "WHERE (g.device_model, g.channel, g.cell_id) ="
                              "    (n.device_model, n.channel, n.cell_id) AND c.id = $1"
                              "  AND (g.environment_id = n.environment_id"
                              "    OR g.first_campaign <> n.first_campaign AND c.request ? 'after'"
                              "      AND NOT c.request ? 'environment')",
                      sql_int(campaign)),
                  error) &&
           db_run(db,
                  SQL(CHECKED "INSERT INTO regressions SELECT device_model, channel, cell_id,"
                              "  environment_id, job_id, first_campaign FROM checked "
                              "WHERE verdict <> 'same'",
                      sql_int(campaign)),
                  error);
}

bool db_recheck_holds_back(struct db *db, int64_t campaign, bool *held, struct error *error) {
    int64_t answer = 0;
    bool ok =
        db_int(db, SQL("SELECT is_held_back(c) FROM campaigns c WHERE id = $1", sql_int(campaign)),
               &answer, error);
    *held = answer;
    return ok;
}

bool db_recheck_newest(struct db *db, int64_t last, int64_t *campaign, struct error *error) {
    return db_int(db,
                  SQL("SELECT c.id FROM campaigns l JOIN campaigns c"
                      "    ON c.id = l.id OR l.request->'after' @> to_jsonb(c.id)"
                      "  JOIN jobs j ON j.campaign_id = c.id "
                      "WHERE l.id = $1 AND c.request ? 'after' AND NOT c.request ? 'dry_run'"
                      "  AND c.state IN ('done', 'partial') "
                      "ORDER BY j.environment_id DESC NULLS LAST, c.id LIMIT 1",
                      sql_int(last)),
                  campaign, error);
}
