/* Reading the entries and files of a release. */
#pragma once

#include "common/release/release.h"
#include "db/db.h"

/* The shapes of the `problems` (an array of ids) that have entries, with their files, environments
 * and kernels. Release 0 is empty. The heading has only the number, and what is computed from the
 * stored figures is unset. */
struct release *db_release_read(struct db *db, int64_t number, const json_t *problems,
                                struct error *error);
/* Those that measured any of the release's entries. `arena` owns them. */
struct release_environment *db_release_environments(struct db *db, int64_t number,
                                                    struct arena *arena, size_t *count,
                                                    struct error *error);
