/* What is known about releases without reading their entries. `arena` owns the results. */
#pragma once

#include "common/release/release.h"
#include "db/db.h"

/* Oldest first: those with the number, device model and channel of `like`, where it has them. */
struct release_heading *db_releases(struct db *db, const struct release_heading *like,
                                    struct arena *arena, size_t *count, struct error *error);
/* An unknown number is ERROR_INPUT. */
MUST_CHECK bool db_release_heading(struct db *db, int64_t release, struct arena *arena,
                                   struct release_heading *heading, struct error *error);

struct known_device {
    const char *model;
    json_t *names; /* an array of those that drivers have reported */
    bool tuned;
    int64_t release; /* the current one of the channel that was asked about, or 0 */
};

struct known_devices {
    struct known_device *items;
    size_t count;
};

/* Every device model that was tuned, imported or connected. `channel` may be NULL. */
MUST_CHECK bool db_devices(struct db *db, const char *channel, struct arena *arena,
                           struct known_devices *devices, struct error *error);
/* The text that tells this database, and its dumps, from others. */
const char *db_origin(struct db *db, struct arena *arena, struct error *error);

/* A new array: the models of the campaigns that ended in the release or an ancestor, as `submit`
 * last got them, with "layers": [{"kernel", "problem", "layer", "count"}]. */
json_t *db_release_models(struct db *db, int64_t release, struct error *error);
/* A new array with the id of every problem in the files that hold or resemble one of `wanted`,
 * which is [{"kernel", "problem"?}]. Problems of any kernel resemble those of the same sizes.
 * `layouts` is "a|b". Either may be NULL, for all. */
json_t *db_release_find(struct db *db, int64_t release, const json_t *wanted, const char *layouts,
                        struct error *error);
/* The problems that were timed on a real card, oldest first, without entries or files. */
struct release_shape *db_release_measured(struct db *db, int64_t release, struct arena *arena,
                                          size_t *count, struct error *error);

/* A side that lacks the cell has no problem. They differ where an imported entry has moved. */
/* A name or tp that is not given stands for all. */
struct model_page {
    const char *name;
    int64_t tp, limit, offset;
};

/* {"total", "items"}: like `db_release_models`, with the models that any campaign has asked for. */
json_t *db_known_models(struct db *db, int64_t release, const struct model_page *page,
                        struct error *error);

struct changed_cell {
    int64_t old_problem, new_problem, batch;
    const char *verdict;            /* "slower", "faster", "same" or "unmeasured" */
    const char *environment_change; /* what differs between the two, or NULL */
    json_t *models;                 /* the names of those that use it, if it is slower */
};

/* The cells in which two releases differ, in the order of `to`, then those that it lacks. */
struct changed_cell *db_release_changes(struct db *db, int64_t from, int64_t to,
                                        struct arena *arena, size_t *count, struct error *error);
