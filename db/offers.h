/* What a finished campaign offers to its channel. */
#pragma once

#include "common/release/offer.h"
#include "db/drafts.h"

struct cell_offer {
    int64_t problem_id, cell;
    struct offer offer;
};

/* Sets the device model, channel and note of a draft from its `campaign`. `arena` owns them. */
MUST_CHECK bool db_draft_of_campaign(struct db *db, struct draft *draft, struct arena *arena,
                                     struct error *error);
/* The campaign's newest decision on each cell, beside the parent's entry. Oldest first. */
struct cell_offer *db_offers(struct db *db, const struct draft *draft, struct arena *arena,
                             size_t *count, struct error *error);
MUST_CHECK bool db_campaign_set_release(struct db *db, int64_t campaign, int64_t release,
                                        struct error *error);
