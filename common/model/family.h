/* The architectures that we know, and the layers that each builds. */
#pragma once

#include "common/model/model.h"
#include "common/model/quantisation.h"

struct family;

/* By an entry of "architectures", or by "model_type". NULL if unknown or given NULL. */
const struct family *family_of_architecture(const char *architecture);
const struct family *family_of_type(const char *model_type);
/* Adds the layers that the text model's `config` describes. Without a family they are read by
 * the usual keys, and the model's `guess` says what was assumed. */
MUST_CHECK bool family_add_layers(const struct family *family, const json_t *config,
                                  struct quantisation *quantisation, struct model *model,
                                  struct error *error);
