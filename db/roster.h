/* The campaigns that a coordinator runs: loading them, their progress and their end. */
#pragma once

#include "common/base/arena.h"
#include "common/records/campaign.h"
#include "db/db.h"

/* First pauses the campaigns whose command has stopped following them. */
MUST_CHECK bool db_roster_read(struct db *db, struct arena *arena, struct roster *roster,
                               struct error *error);
/* Leaves `campaign` zeroed unless it is running. */
MUST_CHECK bool db_roster_load(struct db *db, int64_t id, struct arena *arena,
                               struct stored_campaign *campaign, struct error *error);
MUST_CHECK bool db_roster_progress(struct db *db, const struct progress_record *record,
                                   struct error *error);
/* Not `ended` if it has been cancelled or resumed meanwhile. */
MUST_CHECK bool db_roster_finish(struct db *db, const struct campaign_end *end, bool *ended,
                                 struct error *error);
