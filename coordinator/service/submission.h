/* Checking a request for a campaign, and storing it. */
#pragma once

#include "db/db.h"

#include <jansson.h>

/* The operation "submit": {"mode", "name", "channel", "device", "pool", "priority", "seed",
 * "budget", "strategy", "time_limit", "retune", "followed", "models"}, all optional, with "release"
 * for a recheck and otherwise "jobs": [{"built_in", "files", "space", "problems": [{"problem",
 * "batches", "uses"}]}]. Answers {"campaign", "resumed"}. */
json_t *submission_run(struct db *db, const json_t *arguments, struct error *error);
