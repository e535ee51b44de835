/* An address under /api/v1, read and checked. */
#pragma once

#include "coordinator/dashboard/reply.h"
#include "coordinator/dashboard/routes.h"

#include <microhttpd.h>

struct request {
    const char *path; /* borrowed; after "/api/v1/" */
    const struct route *route;
    json_t *subjects;  /* the path's parameters */
    json_t *arguments; /* those, the query's, and defaults */
    bool of_current;   /* its release is "current", which `api_answer` must look up */
    bool as_csv;
    bool wants_all; /* a CSV without a limit */
};

/* A refusal is left in `reply`. The request needs clearing either way. */
MUST_CHECK bool request_read(struct request *request, const char *path,
                             struct MHD_Connection *connection, struct reply *reply);
void request_clear(struct request *request);
