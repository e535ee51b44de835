/* The scheduling coordinator's side of the database: its lock, the campaigns that should run, and
 * leases. Each JSON result is a new reference. */
#pragma once

#include "db/db.h"

#include <jansson.h>

/* Takes the lock that only one coordinator holds, until its connection ends. A standby is
 * ERROR_UNAVAILABLE, and transaction pooling is ERROR_INPUT. */
MUST_CHECK bool db_queue_try_lock(struct db *db, bool *taken, struct error *error);
MUST_CHECK bool db_queue_is_locked(struct db *db, bool *locked, struct error *error);
/* Tells the lock's holder, on commit, that the roster has changed. */
MUST_CHECK bool db_queue_notify(struct db *db, struct error *error);
/* Ends every lease and marks every worker as gone. `next_task` is above all ids ever granted. */
MUST_CHECK bool db_queue_reset(struct db *db, int64_t *next_task, struct error *error);

/* Pauses the campaigns whose command has stopped following them, then gives
 * {"campaigns": [{"campaign", "resumes", "priority", "seconds_allowed"}], "drain": [worker ids]} */
json_t *db_queue_roster(struct db *db, struct error *error);
/* An entry of the roster, with "request", "progress", "elapsed" and
 * "jobs": [{"job", "built_in", "files", "space", "environment", "fingerprint", "pinned",
 *           "problems": [{"id", "problem", "cells": [{"id", "batch"}]}]}];
 * JSON null unless it is running. */
json_t *db_queue_campaign(struct db *db, int64_t campaign, struct error *error);
/* {"campaign", "resumes", "progress", "chart": whether to add a point to its chart} */
MUST_CHECK bool db_queue_progress(struct db *db, const json_t *record, struct error *error);
/* {"campaign", "resumes"?, "state", "message"}. Not `ended` if it was cancelled or resumed. */
MUST_CHECK bool db_queue_finish(struct db *db, const json_t *record, bool *ended,
                                struct error *error);

/* [{"task", "job", "host", "uuid", "final", "calibration"}] */
MUST_CHECK bool db_leases_grant(struct db *db, const json_t *records, struct error *error);
/* [{"task", "state"}]. Fails unless each was still leased. */
MUST_CHECK bool db_leases_end(struct db *db, const json_t *records, struct error *error);
MUST_CHECK bool db_task_is_done(struct db *db, int64_t task, bool *done, struct error *error);
