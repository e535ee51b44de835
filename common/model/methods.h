/* Reads a quantization_config, as each quantisation tool writes it. */
#pragma once

#include "common/model/fields.h"
#include "common/model/quantisation.h"

/* `config` may be NULL. For `nested`, see patterns.h. */
struct quantisation *methods_read(const json_t *config, bool nested, struct error *error);

/* What the readers share. */
struct scheme methods_block_fp8(struct fields *fields, const char *key);
/* Integer weights under 16-bit inputs, in groups of the "group_size" that `fields` has. */
struct scheme methods_integer(struct fields *fields, const char *name, int64_t bits);
/* The tools that describe the weights' and the inputs' types apart. */
MUST_CHECK bool methods_read_compressed_tensors(struct quantisation *quantisation,
                                                const json_t *config, struct error *error);
MUST_CHECK bool methods_read_quark(struct quantisation *quantisation, const json_t *config,
                                   struct error *error);
