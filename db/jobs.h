/* A job in its environment: what is known of its cells already, and how they end. */
#pragma once

#include "db/db.h"

#include <jansson.h>

/* {"campaign", "job", "fingerprint", "environment"}. Also gives the job the decisions of equal work
 * that was done in that environment before. Needs a transaction. */
MUST_CHECK bool db_job_bind(struct db *db, const json_t *record, struct error *error);

/* A new object for a bound job:
 *   "job", "environment": ids
 *   "trials", "failures": {status: count}
 *   "entries": [{"problem", "cell", "batch", "config", "time_us", "high_us"}], of its problems in
 *       the release that it rechecks, or else in the current one
 *   "outcomes": [{"cell", "failure", "recheck",
 *                 "decision": {"config", "time_us", "default_us", "reused", "complete"}}]
 *   "wrong": [configs that were wrong in one of its finals where another was right]
 *   "winners": [{"problem", "cells": [{"batch", "config"}]}], now current for its kernel and card
 */
json_t *db_job_history(struct db *db, int64_t job, struct error *error);

/* [{"job", "environment", "cell", "failure", "recheck", "decision": null or {columns of
 * `decisions`}}], with each cell of a job once. Each replaces the cell's earlier outcome. */
MUST_CHECK bool db_job_outcomes(struct db *db, const json_t *records, struct error *error);
