/* Device names as drivers report them and as vLLM spells them in file names. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>

enum {
    VLLM_MAX_DEVICE_NAME = 128
};

/* Each run of white space or '/' becomes '_', so the result cannot name a folder. With `moe`, the
 * H200 family folds into one name. A name that is already spelt so stays. Refuses an empty or
 * overlong name, control characters and commas. The caller frees. */
char *vllm_device_name(const char *reported, bool moe, struct error *error);

/* The one name of a card that drivers report under several, in either spelling; for any other card,
 * `name` itself. */
const char *vllm_device_model(const char *name);
/* A new array of every name under which this card is reported, the model's first. */
json_t *vllm_device_aliases(const char *name);
/* Whether two names, in either spelling, mean one device model. With `moe`, whether they would
 * after the H200 fold. */
bool vllm_device_same(const char *left, const char *right, bool moe);
/* "xpu", "cuda" or "rocm" where the name shows the vendor, else NULL. */
const char *vllm_device_backend(const char *name);
