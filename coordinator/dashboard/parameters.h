/* The API's parameters. A name means the same on every route. */
#pragma once

#include "coordinator/dashboard/reply.h"

#include <glib.h>

enum {
    PAGE_DEFAULT_ROWS = 100,
    PAGE_MAX_ROWS = 1000,
    CSV_MAX_ROWS = 100000,
};

/* Checks a value and stores it in `arguments`. An empty one counts as absent. A refusal is left in
 * `reply`. */
MUST_CHECK bool parameter_read(const char *name, const char *value, size_t length,
                               json_t *arguments, struct reply *reply);
/* Gives each of `names` ("a|b|c") that is absent its default, where it has one. */
void parameters_complete(const char *names, json_t *arguments);
/* A time as `arguments` holds it, in which texts compare as their times do. */
json_t *parameter_time(GDateTime *utc);
