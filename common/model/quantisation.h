/* Which scheme a checkpoint gives each module: ignore lists, then rules in order, then a default.
 */
#pragma once

#include "common/model/scheme.h"

#include <jansson.h>

struct quantisation;

/* For `nested`, see patterns.h. It starts out with every module unquantised. */
struct quantisation *quantisation_new(bool nested, enum checkpoint_format format);
void quantisation_free(struct quantisation *quantisation);

/* Leaves unquantised the modules that `object` lists under `key`, if it has that. */
MUST_CHECK bool quantisation_ignore(struct quantisation *quantisation, const json_t *object,
                                    const char *key, struct error *error);
MUST_CHECK bool quantisation_add_rule(struct quantisation *quantisation, const char *pattern,
                                      struct scheme scheme, struct error *error);
/* For the modules that no rule names. The first default stands. */
void quantisation_add_default(struct quantisation *quantisation, struct scheme scheme);

/* The scheme of a module that a server and the checkpoint know by these names, which end with NULL.
 * `excluded` says that the checkpoint is quantised but for this module. */
MUST_CHECK bool quantisation_scheme(struct quantisation *quantisation, const char *const *names,
                                    struct scheme *scheme, bool *excluded, struct error *error);
