/* The answers of /api/v1. */
#pragma once

#include "coordinator/dashboard/request.h"
#include "db/db.h"

/* The version, and each route with its parameters. */
void api_describe(struct reply *reply);
/* Fails only where the database does; a 404 is an answer. */
MUST_CHECK bool api_answer(struct db *db, const struct request *request, struct reply *reply,
                           struct error *error);
