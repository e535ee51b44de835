/* A model as the inspector describes it (inspector/tunefleet_vllm/layers.py). */
#pragma once

#include "common/model/model.h"

struct model *built_model_read(json_t *answer, const char *name, struct error *error);
