/* What a monitoring system scrapes. */
#pragma once

#include "coordinator/dashboard/reply.h"
#include "db/db.h"

/* /metrics, in Prometheus's text format. */
MUST_CHECK bool metrics_answer(struct db *db, struct reply *reply, struct error *error);
