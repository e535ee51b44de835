/* Making a release. All of it happens in one transaction, after `db_draft_lock`. */
#pragma once

#include "db/db.h"

#include <jansson.h>

struct draft {
    const char *device_model;
    const char *channel;
    const char *note;
    int64_t campaign; /* 0 for an import */
    int64_t parent;   /* the channel's current release, or 0 */
    int64_t release;  /* 0 until `db_draft_open` */
};

/* Waits for other publishers, then sets `parent`. */
MUST_CHECK bool db_draft_lock(struct db *db, struct draft *draft, struct error *error);
/* Numbers the release, and gives it the parent's entries and files. */
MUST_CHECK bool db_draft_open(struct db *db, struct draft *draft, struct error *error);
/* Adds or replaces [{"cell", "config", "decision"?}], all ids. */
MUST_CHECK bool db_draft_put_entries(struct db *db, const struct draft *draft,
                                     const json_t *entries, struct error *error);
/* The ids of a problem's [{"batch", "config"}], made as needed, as `db_draft_put_entries` takes. */
json_t *db_draft_intern_entries(struct db *db, int64_t problem_id, const json_t *entries,
                                struct error *error);
/* Moves imported entries, whose problem has only the fields of a file name, to the first of the
 * measured `problems` (ids) that has those fields. Its own entries stay. */
MUST_CHECK bool db_draft_adopt_imports(struct db *db, const struct draft *draft,
                                       const json_t *problems, struct error *error);
/* Adds or replaces [{"problem_id", "name", "content"}]. `flipped` has the ids of the cells whose
 * entries enter or leave their file. */
MUST_CHECK bool db_draft_put_files(struct db *db, const struct draft *draft, const json_t *files,
                                   const json_t *flipped, struct error *error);
/* Makes it current. */
MUST_CHECK bool db_draft_close(struct db *db, const struct draft *draft, struct error *error);
/* Points the release's channel at it and records `action`, unless it is current already. */
MUST_CHECK bool db_make_current(struct db *db, int64_t release, const char *action,
                                struct error *error);

/* {"name", "channel", "device_model"}, or JSON null. */
json_t *db_campaign_heading(struct db *db, int64_t campaign, struct error *error);
/* The campaign's decisions that would change the parent, oldest first:
 * [{"cell", "config", "decision", "problem_id", "kernel", "problem", "environment", "kernel_hash"}]
 */
json_t *db_draft_campaign_changes(struct db *db, const struct draft *draft, struct error *error);
MUST_CHECK bool db_campaign_set_release(struct db *db, int64_t campaign, int64_t release,
                                        struct error *error);
/* The parent's problem that has the fields of `problem` and was measured on a real card:
 * {"problem_id", "problem"}, or JSON null. */
json_t *db_draft_measured_problem(struct db *db, const struct draft *draft, const char *kernel,
                                  const json_t *problem, struct error *error);
