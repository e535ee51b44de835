/* How many steps of each size a vLLM server ran, from its log. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>

/* Adds up the tables of --cudagraph-metrics or, where there are none, the lines of
 * --enable-logging-iteration-details. Gives [{"M", "steps"}], by ascending padded size. `paths`
 * ends with NULL. */
json_t *traffic_read(const char *const *paths, struct error *error);
/* A new array of those sizes that take enough of the time to deserve an entry of their own. The
 * first is the largest of all. */
json_t *traffic_keys(const json_t *traffic);
