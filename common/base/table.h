/* Aligned columns for a terminal. Cells are scrubbed of control characters. */
#pragma once

#include "common/base/error.h"

#include <stdio.h>

struct table;

/* Headings are separated by '|'; one that starts with '>' is right-aligned. */
struct table *table_new(const char *headings);
/* Adds the next cell; rows wrap by themselves. */
void table_cell(struct table *table, const char *format, ...) PRINTF_LIKE(2, 3);
/* Prints and frees the table. */
void table_finish(struct table *table, FILE *stream);
