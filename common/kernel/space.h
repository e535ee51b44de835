/* A parameter space: the cross product of lists of values. A config is an index into it. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>
#include <stdint.h>

enum {
    SPACE_MAX_PARAMETERS = 32,
    SPACE_MAX_VALUES = 256,
};

struct parameter {
    const char *name;
    const json_t *values; /* integers or strings, distinct, in the order given */
    size_t value_count;
    uint64_t stride;
};

struct space {
    struct parameter parameters[SPACE_MAX_PARAMETERS];
    size_t parameter_count;
    uint64_t size;      /* before constraints; at most 2^53 */
    json_t *definition; /* owns the names and values */
};

/* From {"NAME": [values...]}, which is copied. */
struct space *space_new(const json_t *definition, struct error *error);
void space_free(struct space *space);
/* The position of the config's value in that parameter's list. */
size_t space_value_index(const struct space *space, uint64_t config, size_t parameter);
uint64_t space_with_value(const struct space *space, uint64_t config, size_t parameter,
                          size_t value_index);
/* A new {"NAME": value} object, in parameter order. */
json_t *space_config_to_json(const struct space *space, uint64_t config);
/* False if a parameter is missing or has a value outside the space. Other keys are ignored. */
MUST_CHECK bool space_config_from_json(const struct space *space, const json_t *values,
                                       uint64_t *config);
