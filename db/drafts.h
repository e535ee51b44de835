/* Making a release. All of it happens in one transaction, after `db_draft_lock`. Once a draft is
 * open, it can be read like any release. */
#pragma once

#include "common/release/release.h"
#include "db/db.h"

struct draft {
    const char *device_model;
    const char *channel;
    const char *note;
    int64_t campaign; /* 0 for an import */
    int64_t parent;   /* the channel's current release, or 0 */
    int64_t release;  /* 0 until `db_draft_open` */
    int64_t line;
    int64_t promoted_from; /* a release of another channel, or 0 */
    const char *actor;     /* who asked for it; may be NULL */
};

/* All are ids. An imported entry has no decision. */
struct draft_entry {
    int64_t cell, config, decision;
};

struct draft_import {
    int64_t problem_id, batch;
    struct config *config;
};

/* Waits for other publishers, then sets `parent`. */
MUST_CHECK bool db_draft_lock(struct db *db, struct draft *draft, struct error *error);
/* Numbers the release, which starts with the parent's entries and files. */
MUST_CHECK bool db_draft_open(struct db *db, struct draft *draft, struct error *error);

/* These two add or replace entries. The configs of imports must be stored already. */
MUST_CHECK bool db_draft_put_entries(struct db *db, const struct draft *draft,
                                     const struct draft_entry *entries, size_t count,
                                     struct error *error);
MUST_CHECK bool db_draft_put_imports(struct db *db, const struct draft *draft,
                                     const struct draft_import *imports, size_t count,
                                     struct error *error);
/* `times` is [{"problem_id", "batch", "times"}], for entries that the draft has imported. */
MUST_CHECK bool db_draft_put_times(struct db *db, const struct draft *draft, const json_t *times,
                                   struct error *error);
/* Moves imported entries, whose problem has only the fields that a file records, to the first of
 * the measured `problems` (an array of ids) that has those fields. Its own entries stay. */
MUST_CHECK bool db_draft_adopt_imports(struct db *db, const struct draft *draft,
                                       const json_t *problems, struct error *error);
/* The entries of `cells` (an array of ids) enter or leave their files. */
MUST_CHECK bool db_draft_flip(struct db *db, const struct draft *draft, const json_t *cells,
                              struct error *error);
/* Stores a new file, in place of the one that each of its shapes had. */
MUST_CHECK bool db_draft_put_file(struct db *db, const struct draft *draft,
                                  const struct release_file *file, struct error *error);

/* Makes it current. */
MUST_CHECK bool db_draft_close(struct db *db, const struct draft *draft, struct error *error);
/* Points the release's channel at it and records `action`, unless it is current already. */
MUST_CHECK bool db_make_current(struct db *db, int64_t release, const char *action,
                                const char *actor, struct error *error);
