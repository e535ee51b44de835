/* Releases as commands and the dashboard show them. Each result is a new reference. */
#pragma once

#include "db/db.h"

#include <jansson.h>

/* One row of `db_releases`. An unknown number is ERROR_INPUT. */
json_t *release_heading(struct db *db, int64_t release, struct error *error);
/* The current release of a channel, or 0. `device` may be NULL where it has one device model,
 * or one that was tuned. */
MUST_CHECK bool release_current(struct db *db, const char *device, const char *channel,
                                int64_t *release, struct error *error);

/* {id: description} of the environments that measured the entries. One in which the channel no
 * longer tunes has "stale": why. */
json_t *release_environments(struct db *db, int64_t release, struct error *error);

/* The heading, with "origin" (`db_origin`), "models", "environments" ({id: description}) and, in
 * place of their count, "files":
 *   [{"kernel", "problem", "shape": "N=576 K=2048", "name", "content", "simulated",
 *     "entries": [those of `db_release_entries`]}]
 * A measured entry gains "flops", "bytes", "vendor_wins" and "launch_hides_gain"; one from an
 * environment that is no longer in use gains "stale": why. A file gains the "wrong_in" of an entry
 * that it holds. */
json_t *release_view(struct db *db, int64_t release, struct error *error);
/* A new string: the problem's sizes, then what differs from the manifest's (if any) defaults. */
json_t *old_shape(const json_t *problem, const json_t *manifest);

/* {"from", "to", "unchanged": count, "changes": [{"kernel", "problem", "shape", "batch",
 *  "change": "added", "removed", "changed", "remeasured", "left out" (of its file) or "restored",
 *  "before", "after": null or {"config", "measured", "in_file", "time_us"},
 *  "comparable": whether both were timed in one environment}]} */
json_t *release_diff(struct db *db, int64_t from, int64_t to, struct error *error);

enum {
    MAX_HISTORY_TRIALS = 20000
};

/* {"winners": of `db_cell_winners`, "trials": of `db_cell_trials`, "truncated"}; each row gains
 * "shape". `wanted` is as for `db_find_cells`, and `device_model` may be NULL. */
json_t *release_history(struct db *db, const json_t *wanted, const char *device_model,
                        int64_t limit, struct error *error);
