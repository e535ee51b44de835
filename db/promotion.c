#include "db/promotion.h"

#include "db/query.h"
#include "db/rows.h"

#define ROW struct promoted_entry
static const struct row_type ENTRY = ROW_TYPE(
    COLUMN_AS("cell", entry.cell), COLUMN_AS("config", entry.config),
    COLUMN_AS("decision", entry.decision), COLUMN(problem_id), COLUMN(batch), COLUMN(label),
    COLUMN(layout), COLUMN(device_name), COLUMN(real), COLUMN(over_real), COLUMN(wrong_in));
#undef ROW

struct promoted_entry *db_promoted_entries(struct db *db, const struct draft *draft,
                                           struct arena *arena, size_t *count,
                                           struct error *error) {
    return db_structs(
        db,
        SQL("WITH wrong AS MATERIALIZED (SELECT cell_id, config_id, max(campaign) AS campaign"
            "  FROM (SELECT * FROM found_wrong($1, (SELECT channel FROM releases WHERE id = $1))"
            "    UNION ALL SELECT * FROM found_wrong($1, $3)) w GROUP BY 1, 2),"
            "tuned AS MATERIALIZED (SELECT * FROM problems WHERE id IN (SELECT problem_id"
            "  FROM release_entries JOIN cells ON id = cell_id"
            "  WHERE release = $2 AND decision_id IS NOT NULL)) "
            "SELECT e.cell_id AS cell, e.config_id AS config, e.decision_id AS decision,"
            "  c.problem_id, c.batch, p.label, f.layout, f.device_name, w.campaign AS wrong_in,"
            "  NOT v.simulated AS real,"
            "  v.simulated AND c.problem_id IN (SELECT problem_id FROM measured_problems"
            "    WHERE release = $2) AS over_real "
            "FROM release_entries e JOIN cells c ON c.id = e.cell_id"
            "  JOIN problems p ON p.id = c.problem_id"
            "  JOIN release_files f ON f.release = $1 AND f.problem_id = p.id"
            "  LEFT JOIN decisions d ON d.id = e.decision_id"
            "  LEFT JOIN environments v ON v.id = d.environment_id"
            "  LEFT JOIN wrong w ON w.cell_id = e.cell_id AND w.config_id = e.config_id"
            "  LEFT JOIN release_entries h ON h.release = $2 AND h.cell_id = e.cell_id "
            "WHERE e.release = $1 AND e.in_file"
            "  AND (e.config_id, e.decision_id, true)"
            "    IS DISTINCT FROM (h.config_id, h.decision_id, h.in_file)"
            /* An imported problem has only the fields of its file's name. */
            "  AND (e.decision_id IS NOT NULL OR NOT EXISTS (SELECT FROM tuned"
            "    WHERE tuned.kernel = p.kernel AND tuned.problem @> p.problem)) "
            "ORDER BY e.decision_id NULLS FIRST, e.cell_id",
            sql_int(draft->promoted_from), sql_int(draft->parent), sql_text(draft->channel)),
        &ENTRY, arena, count, error);
}
