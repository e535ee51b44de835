/* Reading releases and the history of cells. Each result is a new reference. */
#pragma once

#include "db/db.h"

#include <jansson.h>

/* Every release, oldest first, or only release `number` if that is not 0:
 * [{"release", "current", "device_model", "channel", "parent", "campaign", "note", "simulated",
 *   "created_at", "files", "entries", "measured", "made_current": [{"action", "at"}]}] */
json_t *db_releases(struct db *db, int64_t number, struct error *error);
/* [{"device_model", "channel", "release"}] */
json_t *db_channels(struct db *db, struct error *error);
/* Every device model that was tuned, imported or connected: [{"device_model", "names", "tuned"}] */
json_t *db_devices(struct db *db, struct error *error);
/* The text that tells this database, and its dumps, from others. */
json_t *db_origin(struct db *db, struct error *error);

/* [{"problem_id", "kernel", "problem", "name", "content"}], by kernel and age of the problem. */
json_t *db_release_files(struct db *db, int64_t release, struct error *error);
/* {problem id: [{"cell", "batch", "config", "in_file", "measured"}]}, by batch. A measured entry
 * also has its decision's columns, "decision", "campaign", "environment" and "kernel_hash".
 * "wrong_in" is the campaign of the channel whose final has since found an entry wrong. */
json_t *db_release_entries(struct db *db, int64_t release, struct error *error);
/* {id: {the environment's description, "superseded_by": the description of the one in which the
 * release's channel last tuned that kernel, or null if it is the same}} */
json_t *db_release_environments(struct db *db, int64_t release, struct error *error);
/* The models of the campaigns that ended in the release or an ancestor, as `submit` last got them,
 * with "layers": [{"kernel", "problem", "layer", "count"}]. */
json_t *db_release_models(struct db *db, int64_t release, struct error *error);
/* A stored kernel's {file name: text}. */
json_t *db_kernel_files(struct db *db, const char *hash, struct error *error);

/* `wanted` is [{"kernel", "problem", "batches"?}]. Gives the ids of the cells that it names, and of
 * the imported cells that serve them. */
json_t *db_find_cells(struct db *db, const json_t *wanted, struct error *error);
/* Decisions and imports, oldest first. `device_model` may be NULL. */
json_t *db_cell_winners(struct db *db, const json_t *cells, const char *device_model,
                        struct error *error);
/* The newest `limit` trials, oldest first. */
json_t *db_cell_trials(struct db *db, const json_t *cells, const char *device_model, int64_t limit,
                       struct error *error);
