/* From a campaign's decisions to a release. */
#pragma once

#include "db/db.h"

#include <stdint.h>

/* Makes the current release of the campaign's device model and channel, plus the campaign's
 * decisions, the new current release, with its files, and sets `campaigns.release`. Where nothing
 * changes, `*release` is the current one (0: none). Safe to repeat, and to nest in a transaction.
 */
MUST_CHECK bool release_publish(struct db *db, int64_t campaign, int64_t *release,
                                struct error *error);
/* What follows a campaign's end: its regressions are recorded, and it is published unless it is a
 * dry run or one of several rechecks. */
MUST_CHECK bool release_conclude(struct db *db, int64_t campaign, struct error *error);
