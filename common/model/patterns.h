/* The lists by which a checkpoint names its modules: plain names, globs and "re:" expressions. */
#pragma once

#include "common/base/error.h"

struct patterns;

/* `nested`: the text model lies inside a multimodal one, which changes its modules' full names. */
struct patterns *patterns_new(bool nested);
void patterns_free(struct patterns *patterns);
/* Whether it is neither a glob nor an expression. */
bool patterns_is_name(const char *pattern);
MUST_CHECK bool patterns_add(struct patterns *patterns, const char *pattern, struct error *error);
/* Whether a pattern names `module` ("layers.3.mlp.down_proj") or one that holds it. Fails when the
 * patterns take too long. */
MUST_CHECK bool patterns_match(struct patterns *patterns, const char *module, bool *matched,
                               struct error *error);
