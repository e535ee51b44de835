#include "db/offers.h"

#include "db/rows.h"

#define ROW struct draft
static const struct row_type DRAFT =
    ROW_TYPE(COLUMN(device_model), COLUMN(channel), COLUMN(note), COLUMN(campaign), COLUMN(actor));
#undef ROW

#define ROW struct cell_offer
static const struct row_type OFFER = ROW_TYPE(
    COLUMN(problem_id), COLUMN(cell), COLUMN_AS("decision", offer.offered.decision),
    COLUMN_AS("task", offer.offered.task), COLUMN_AS("config", offer.offered.config),
    COLUMN_AS("environment", offer.offered.environment),
    COLUMN_AS("time_us", offer.offered.time_us), COLUMN_AS("complete", offer.offered.complete),
    COLUMN_AS("simulated", offer.simulated), COLUMN_AS("reused", offer.reused),
    COLUMN_AS("published", offer.published), COLUMN_AS("overtaken", offer.overtaken),
    COLUMN_AS("held_decision", offer.held.decision), COLUMN_AS("held_task", offer.held.task),
    COLUMN_AS("held_config", offer.held.config),
    COLUMN_AS("held_environment", offer.held.environment), COLUMN_AS("held_us", offer.held.time_us),
    COLUMN_AS("held_complete", offer.held.complete), COLUMN_AS("held_in_file", offer.held_in_file),
    COLUMN_AS("held_was_met", offer.held_was_met), COLUMN_AS("checks", offer.offered.checks),
    COLUMN_AS("held_checks", offer.held.checks), COLUMN_AS("stock", offer.offered.stock),
    COLUMN_AS("held_stock", offer.held.stock),
    COLUMN_AS("problem_measured", offer.problem_measured), COLUMN_AS("recheck", offer.recheck),
    COLUMN_AS("rechecked_config", offer.rechecked_config));
#undef ROW

bool db_draft_of_campaign(struct db *db, struct draft *draft, struct arena *arena,
                          struct error *error) {
    size_t count;
    const struct draft *found =
        db_structs(db,
                   SQL("SELECT id AS campaign, name AS note, request->>'by' AS actor,"
                       "  channel, coalesce(("
                       "  SELECT min(v.device_model) FROM jobs j"
                       "  JOIN environments v ON v.id = j.environment_id WHERE j.campaign_id = $1),"
                       "  device_model) AS device_model FROM campaigns WHERE id = $1",
                       sql_int(draft->campaign)),
                   &DRAFT, arena, &count, error);
    if (found && count)
        *draft = *found;
    return found;
}

#define STOCK_OF(row)                                                                              \
    "CASE WHEN " #row ".served_us > 0 THEN coalesce(" #row ".notes->>'stock', '') END"

struct cell_offer *db_offers(struct db *db, const struct draft *draft, struct arena *arena,
                             size_t *count, struct error *error) {
    return db_structs(
        db,
        SQL("WITH decided AS (SELECT max(d.id) AS id FROM jobs j JOIN decisions d ON d.job_id = "
            "j.id"
            "    JOIN environments v ON v.id = d.environment_id"
            "  WHERE j.campaign_id = $1 AND v.device_model = $3 GROUP BY d.cell_id),"
            "ours AS MATERIALIZED (SELECT (request->>'release')::integer AS rechecked,"
            "    (SELECT max(created_at) FROM releases WHERE campaign_id = $1) AS published_at,"
            "    EXISTS (SELECT FROM channel_changes WHERE device_model = $3"
            "      AND channel = c.channel AND changed_at > c.created_at) AS overtaken"
            "  FROM campaigns c WHERE id = $1) "
            "SELECT c.problem_id, c.id AS cell, d.id AS decision, d.task_id AS task,"
            "  d.config_id AS config, d.environment_id AS environment, d.time_us, d.complete,"
            "  v.simulated, d.reused, d.created_at <= published_at AS published, overtaken,"
            "  h.id AS held_decision, h.task_id AS held_task, e.config_id AS held_config,"
            "  h.environment_id AS held_environment, h.time_us AS held_us,"
            "  h.complete AS held_complete, e.in_file AS held_in_file,"
            "  (SELECT true FROM trials t WHERE t.cell_id = c.id AND t.job_id = d.job_id"
            "      AND t.final AND t.config_id = e.config_id AND e.config_id <> d.config_id"
            "    UNION ALL SELECT true FROM wrong_configs"
            "    WHERE job_id = d.job_id AND config_id = e.config_id LIMIT 1) AS held_was_met,"
            "  d.checks, h.checks AS held_checks, " STOCK_OF(d) " AS stock, " STOCK_OF(
                h) " AS held_stock,"
                   "  c.problem_id IN (SELECT problem_id FROM measured_problems WHERE release = $2)"
                   "    AS problem_measured,"
                   "  rechecked IS NOT NULL AS recheck, (SELECT config_id FROM release_entries"
                   "    WHERE release = rechecked AND cell_id = c.id) AS rechecked_config "
                   "FROM ours, decided JOIN decisions d USING (id) JOIN cells c ON c.id = d.cell_id"
                   "  JOIN environments v ON v.id = d.environment_id"
                   "  LEFT JOIN LATERAL (SELECT * FROM release_entries"
                   "    WHERE release = $2 AND cell_id = c.id LIMIT 1) e ON true"
                   "  LEFT JOIN decisions h ON h.id = e.decision_id ORDER BY d.id",
            sql_int(draft->campaign), sql_int(draft->parent), sql_text(draft->device_model)),
        &OFFER, arena, count, error);
}

bool db_campaign_set_release(struct db *db, int64_t campaign, int64_t release,
                             struct error *error) {
    return db_run(
        db,
        SQL("UPDATE campaigns SET release = $2 WHERE id = $1", sql_int(campaign), sql_id(release)),
        error);
}
