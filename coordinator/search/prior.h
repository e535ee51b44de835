/* What recorded campaigns teach a new one: a few configs that between them did well on every cell.
 * The format is in docs/search.md. */
#pragma once

#include "common/base/error.h"
#include "coordinator/search/search.h"

#include <jansson.h>

enum {
    PRIOR_VERSION = 1,
    PRIOR_MAX_CONFIGS = 64,
};

MUST_CHECK bool prior_check(const json_t *prior, struct error *error);

/* A new reference to the one that ships for a built-in kernel, or NULL. Does no I/O. */
json_t *prior_built_in(const char *kernel);

/* Whether it has proved itself on that model of card. `prior` may be NULL. */
bool prior_is_trusted(const json_t *prior, const char *device_model);

/* Hints each config on the cells near its batch sizes. A value that the space lacks becomes the
 * nearest one, and a parameter that the prior lacks takes its first value. `prior` may be NULL. */
void prior_hint(const json_t *prior, const struct search_setup *setup, struct search *search);
