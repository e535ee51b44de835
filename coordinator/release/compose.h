/* Giving a draft release the files of the problems that changed. */
#pragma once

#include "db/drafts.h"
#include "engine/layout.h"

struct changed_problem {
    int64_t problem_id;
    int64_t decision; /* the newest that the draft took; 0 for an import */
    /* Of an import, for a file that has no measured entry to follow. */
    const struct layout *layout;
    const char *device_name;
};

/* Of several changes to one problem, the last counts. */
MUST_CHECK bool compose_files(struct db *db, const struct draft *draft,
                              const struct changed_problem *changes, size_t count,
                              struct error *error);

/* Opens the draft, gives it the entries and their files, and makes it current. `changes` has an
 * item for each entry, and `measured` the ids of the problems that a real card timed. */
MUST_CHECK bool compose_release(struct db *db, struct draft *draft,
                                const struct draft_entry *entries,
                                const struct changed_problem *changes, size_t count,
                                const json_t *measured, struct error *error);
