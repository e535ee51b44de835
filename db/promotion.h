/* What a release would change in another channel. */
#pragma once

#include "db/drafts.h"

/* An entry of the promoted release that the draft's parent does not have. */
struct promoted_entry {
    struct draft_entry entry;
    int64_t problem_id, batch;
    const char *label;
    const char *layout, *device_name; /* of its file */
    bool real;                        /* it was timed on a real card */
    bool over_real;                   /* it is simulated, and the parent has measured its problem */
    int64_t wrong_in; /* a campaign of either channel whose final has since found it wrong */
};

/* Oldest decision first. An imported entry is left out where the parent has tuned its shape. */
struct promoted_entry *db_promoted_entries(struct db *db, const struct draft *draft,
                                           struct arena *arena, size_t *count, struct error *error);
