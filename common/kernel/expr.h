/* The bounded integer expressions of kernel manifests (docs/kernels.md). */
#pragma once

#include "common/base/error.h"

#include <jansson.h>
#include <stdint.h>

struct expr;

/* C's integer operators, ?: included; min, max, cdiv, next_pow2; 'text' under == and !=. */
struct expr *expr_parse(const char *source, struct error *error);
void expr_free(struct expr *expr);
const char *expr_source(const struct expr *expr);
/* The first name that none of the objects has, or NULL. */
const char *expr_unknown_name(const struct expr *expr, const json_t *const *scopes, size_t count);
/* Names are looked up in each object in turn. Overflow and division by zero are errors. */
MUST_CHECK bool expr_evaluate(const struct expr *expr, const json_t *const *scopes, size_t count,
                              int64_t *result, struct error *error);
/* Evaluates a manifest value that is an integer or the text of an expression. */
MUST_CHECK bool expr_evaluate_json(const json_t *value, const json_t *const *scopes, size_t count,
                                   int64_t *result, struct error *error);
