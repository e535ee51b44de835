/* The API's lists as CSV. */
#pragma once

#include "common/base/text.h"

#include <jansson.h>

/* Appends a header and one line for each object of `rows`. A member that is an object becomes the
 * columns "member.key", and a list stays JSON. */
void csv_add_rows(struct text *csv, const json_t *rows);
