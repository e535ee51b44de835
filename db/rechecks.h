/* Campaigns that check a release again. In a mixed fleet one command runs several, and the request
 * of each lists the earlier ones under "after". */
#pragma once

#include "db/db.h"

#include <jansson.h>

/* The jobs that would measure the release's entries again, as `submit` takes them. `wanted` is
 * [{"kernel", "problem"?, "batches"?}], or NULL for all. */
json_t *db_recheck_jobs(struct db *db, int64_t release, const json_t *wanted, struct error *error);
/* [{"kernel", "problem", "batch", "verdict", "before_us", "after_us", "retuned_us"}] */
json_t *db_recheck_cells(struct db *db, int64_t campaign, struct error *error);
/* Where it ran: a new {"stack": {name: version}, "hosts"}. */
json_t *db_recheck_environment(struct db *db, int64_t campaign, struct error *error);

/* Brings `regressions` up to date with a campaign that has ended. */
MUST_CHECK bool db_recheck_record(struct db *db, int64_t campaign, struct error *error);
/* Whether it is a dry run, or one of several. */
MUST_CHECK bool db_recheck_holds_back(struct db *db, int64_t campaign, bool *held,
                                      struct error *error);
/* Of `last` and those before it, the one that may publish and whose environment appeared last. */
MUST_CHECK bool db_recheck_newest(struct db *db, int64_t last, int64_t *campaign,
                                  struct error *error);
