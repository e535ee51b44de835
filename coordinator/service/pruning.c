#include "db/pruning.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "coordinator/service/service.h"

/* A coordinator schedules nothing while it answers. */
static const double SLICE_SECONDS = 0.1;
static const double MAX_DAYS = 1e5;

/* {"days", "after_cell"?, "dry_run"?} gives {"trials", "bytes", "last_cell"}. The caller asks again
 * from "last_cell" until that is 0. */
static json_t *prune(struct db *db, const json_t *arguments, struct error *error) {
    double days = json_get_real(arguments, "days", -1), until = clock_now() + SLICE_SECONDS;
    if (days < 0 || days > MAX_DAYS) {
        error_set(error, ERROR_INPUT, "the age to prune from must be 0 to %.0f days", MAX_DAYS);
        return NULL;
    }
    struct pruned step = {.last_cell = json_get_int(arguments, "after_cell", 0)};
    json_int_t trials = 0, bytes = 0;
    do {
        if (!db_prune_step(db, days, step.last_cell, json_get_bool(arguments, "dry_run"), &step,
                           error))
            return NULL;
        trials += step.trials;
        bytes += step.bytes;
    } while (step.last_cell && clock_now() < until);
    return json_pack("{sI sI sI}", "trials", trials, "bytes", bytes, "last_cell",
                     (json_int_t)step.last_cell);
}

static json_t *vacuum(struct db *db, const json_t *arguments, struct error *error) {
    (void)arguments;
    return db_prune_vacuum(db, error) ? json_object() : NULL;
}

const struct operation prune_operations[] = {
    {"prune", prune},
    {"vacuum", vacuum},
    {0},
};
