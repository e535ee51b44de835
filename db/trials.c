#include "db/trials.h"

#include "common/base/memory.h"
#include "common/base/stats.h"
#include "db/rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void db_trials_add(struct text *rows, const struct trial_row *row) {
    struct text samples = {0};
    for (size_t i = 0; i < row->sample_count; i++)
        text_printf(&samples, "%c%.7g%s", i ? ',' : '{', row->samples_us[i],
                    i + 1 == row->sample_count ? "}" : "");
    double time_us =
        row->status == TRIAL_OK ? stats_median(row->samples_us, row->sample_count) : NAN;
    double others = row->other_processes > INT16_MAX ? INT16_MAX : row->other_processes;
    db_copy_row(
        rows, sql_int(row->task), sql_int(row->ordinal), sql_int(row->job),
        sql_int(row->environment), sql_int(row->cell), sql_id(row->config), sql_int(row->batch),
        sql_real(time_us), sql_real(row->eager_us), sql_real(row->error),
        sql_real(row->compile_seconds), sql_real(row->registers), sql_real(row->spill_bytes),
        sql_real(row->local_bytes), sql_real(row->clock_mhz), sql_real(row->temperature_c),
        sql_real(row->power_w), sql_real(others), sql_bool(row->final), sql_bool(row->disturbed),
        sql_text(trial_status_name(row->status)), sql_text(row->throttle), sql_text(row->message),
        sql_text(samples.data), sql_real(row->checks), sql_text(row->reference));
    text_free(&samples);
}

bool db_trials_write(struct db *db, const struct text *rows, struct error *error) {
    return db_copy(
        db,
        "COPY trials (task_id, ordinal, job_id, environment_id, cell_id, config_id,"
        "  batch, time_us, eager_us, error, compile_seconds, registers, spill_bytes,"
        "  local_bytes, clock_mhz, temperature_c, power_w, other_processes, final,"
        "  disturbed, status, throttle, message, samples_us, checks, reference) FROM STDIN",
        rows, error);
}

struct packed_trials {
    struct config *config;
    const char *trials; /* "CELL SAMPLES TIME COMPILE SPILLED STATUS;" for each */
};

#define ROW struct packed_trials
static const struct row_type PACKED = ROW_TYPE(COLUMN(config), COLUMN(trials));
#undef ROW

static struct past_config unpack_trials(const struct packed_trials *packed, struct arena *arena) {
    struct past_config past = {packed->config};
    char *copy = xstrdup(packed->trials), *rest = copy;
    for (char *at; (at = strsep(&rest, ";")) && *at;) {
        struct past_trial trial = {0};
        trial.cell = strtoll(at, &at, 10);
        trial.sample_count = strtoul(at, &at, 10);
        trial.time_us = strtof(at, &at);
        trial.compile_seconds = strtof(at, &at);
        trial.spilled = strtol(at, &at, 10);
        if (trial_status_parse(at + 1, &trial.status))
            *ARRAY_APPEND(past.trials, past.trial_count) = trial;
    }
    free(copy);
    arena_keep(arena, past.trials, free);
    return past;
}

bool db_trials_read(struct db *db, struct arena *arena, struct job_history *history,
                    struct error *error) {
    /* One text for each config: a JSON object for each trial would take ten times the memory. */
    const struct packed_trials *packed = db_structs(
        db,
        SQL("WITH kin AS (SELECT o.id, j.environment_id FROM jobs j"
            "  JOIN campaigns c ON c.id = j.campaign_id"
            "  JOIN campaigns e ON e.request_hash = c.request_hash AND e.id <= c.id"
            "    AND (e.id = c.id OR (c.request->>'mode' = 'tune' AND c.request->'retune' = 'false'"
            "      AND e.state IN ('done', 'partial', 'cancelled', 'failed')))"
            "  JOIN jobs o ON o.campaign_id = e.id AND o.kernel = j.kernel WHERE j.id = $1"
            "    AND EXISTS (SELECT FROM job_cells u WHERE u.job_id = j.id AND NOT EXISTS ("
            "      SELECT FROM decisions d WHERE d.job_id = j.id AND d.cell_id = u.cell_id"
            "        AND d.environment_id = j.environment_id AND d.reused))"
            /* A job that left cells without a winner may have met a passing fault: start afresh. */
            "    AND (o.id = j.id OR NOT EXISTS (SELECT FROM job_cells WHERE job_id = o.id"
            "      AND failure IS NOT NULL))),"
            "packed AS (SELECT t.config_id, min(t.task_id) AS first, string_agg(concat_ws(' ',"
            "    t.cell_id, coalesce(cardinality(t.samples_us), 0), coalesce(t.time_us, 0),"
            "    coalesce(t.compile_seconds, 0), (coalesce(t.spill_bytes, 0) > 0)::integer,"
            "    t.status), ';') AS trials"
            "  FROM kin JOIN tasks k ON k.job_id = kin.id JOIN trials t ON t.task_id = k.id"
            "  WHERE NOT k.final AND NOT k.calibration AND t.environment_id = kin.environment_id"
            "  GROUP BY t.config_id) "
            "SELECT g.config, trials FROM packed JOIN configs g ON g.id = config_id "
            "ORDER BY first, g.id",
            sql_int(history->job)),
        &PACKED, arena, &history->config_count, error);
    if (!packed)
        return false;
    history->configs = arena_array(arena, history->config_count, sizeof *history->configs);
    for (size_t i = 0; i < history->config_count; i++)
        history->configs[i] = unpack_trials(&packed[i], arena);
    return true;
}
