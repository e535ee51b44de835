/* Releases as commands and the dashboard show them. Each JSON result is a new reference. */
#pragma once

#include "common/release/release.h"
#include "db/db.h"

/* The part of a release that holds `problems`, an array of ids such as `db_release_find` gives. It
 * has no `models`. An unknown number is ERROR_INPUT. */
struct release *release_view(struct db *db, int64_t number, const json_t *problems,
                             struct error *error);
/* The part that holds the "layers" of these models. */
struct release *release_view_of_models(struct db *db, int64_t number, const json_t *models,
                                       struct error *error);

/* Those that measured any of its entries. `arena` owns them. */
struct release_environment *release_environments(struct db *db, int64_t release,
                                                 struct arena *arena, size_t *count,
                                                 struct error *error);

/* {"from", "to", "unchanged": count, "changes": [{"kernel", "problem", "shape", "batch",
 *  "change": "added", "removed", "changed", "remeasured", "left out" (of its file) or "restored",
 *  "before", "after": null or {"config", "measured", "in_file", "time_us", "imported"?},
 *  "comparable": whether both were timed in one environment, and "verdict", "environment_change"
 *  and "models" as in `struct changed_cell`}]} */
json_t *release_diff(struct db *db, int64_t from, int64_t to, struct error *error);

enum {
    MAX_HISTORY_TRIALS = 20000
};

/* {"winners": of `db_cell_winners`, "trials": of `db_cell_trials`, "truncated"}; each row gains
 * "shape". `wanted` is as for `db_find_cells`, and `device_model` may be NULL. */
json_t *release_history(struct db *db, const json_t *wanted, const char *device_model,
                        int64_t limit, struct error *error);
