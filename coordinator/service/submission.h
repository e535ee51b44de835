/* Checking a request for a campaign, and storing it. */
#pragma once

#include "db/db.h"

#include <jansson.h>

/* The operation "submit" (docs/cluster.md). */
json_t *submission_run(struct db *db, const json_t *arguments, struct error *error);
