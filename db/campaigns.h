/* The operators' side of campaigns: submitting, watching and stopping them. Each JSON result is a
 * new reference. */
#pragma once

#include "db/db.h"

#include <jansson.h>

/* Resumes the unfinished campaign with this hash, or else adds one. `request` has "name",
 * "channel", "priority", "time_limit" and "followed", and `jobs` is
 * [{"kernel", "kernel_hash", "built_in", "files", "space", "settings_hash",
 *   "problems": [{"problem", "batches", "uses"}]}]. Gives {"campaign", "resumed"}. */
json_t *db_campaign_submit(struct db *db, const char *hash, const json_t *request,
                           const json_t *jobs, struct error *error);

/* One campaign or, for 0, the unfinished and the latest, oldest first; see docs/campaigns.md. */
json_t *db_campaign_status(struct db *db, int64_t campaign, struct error *error);
/* Keeps an embedded campaign running for a while longer. */
MUST_CHECK bool db_campaign_follow(struct db *db, int64_t campaign, struct error *error);
/* `state` is "paused" or "cancelled". A campaign that has ended stays as it is. */
MUST_CHECK bool db_campaign_stop(struct db *db, int64_t campaign, const char *state,
                                 struct error *error);
