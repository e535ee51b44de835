/* Giving a draft release the files of the problems that changed. */
#pragma once

#include "db/drafts.h"

/* `problems` is {key: {"problem_id", "kernel", "problem", ...}}, in which a problem that was just
 * measured has "decision", the id of its newest; an imported one has "rule" and "device_name". */
MUST_CHECK bool compose_files(struct db *db, const struct draft *draft, const json_t *problems,
                              struct error *error);
/* An environment of `db_release_environments` by an entry's "environment", or NULL. Borrowed. */
json_t *entry_environment(const json_t *entry, const json_t *environments);
/* Those of `db_release_entries` for a "problem_id", or NULL. Borrowed. */
json_t *problem_entries(const json_t *problem, const json_t *entries);
/* The stored kernel.json of an entry's "kernel_hash". `cache` is an object that owns the result. */
const json_t *entry_manifest(struct db *db, const json_t *entry, json_t *cache,
                             struct error *error);
