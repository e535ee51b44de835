/* Which card a name means. Drivers report names with spaces, and file names spell them as words;
 * every function here takes either. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

enum {
    CARD_MAX_NAME = 128
};

/* Each run of white space or '/' becomes '_', so the result cannot name a folder. The caller
 * frees. */
char *card_word(const char *name);
/* Refuses an empty or overlong name, control characters and commas. */
MUST_CHECK bool card_check_name(const char *name, struct error *error);

/* The one name of a card that drivers report under several; for any other card, `name` itself. */
const char *card_model(const char *name);
/* Every name of a card that drivers report under several: the model's first, and NULL last. NULL
 * for any other card. */
const char *const *card_aliases(const char *name);
/* Whether two names mean one device model. */
bool card_same(const char *left, const char *right);
/* Whether `wanted` is a name of the device model, or a part of one such as "b70". */
bool card_matches(const char *device_model, const char *wanted);
/* "xpu", "cuda" or "rocm" where the name shows the vendor, else NULL. */
const char *card_backend(const char *name);
/* The bytes of shared memory that one block of threads may use, or 0 if that is not known. */
int64_t card_shared_memory(const char *name);
