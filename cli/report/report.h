/* A release's results, as JSON and as Markdown for a pull request. */
#pragma once

#include "cli/export/selection.h"

/* A new object, which docs/database.md describes. */
json_t *report_new(const struct selection *selection);
/* The caller frees. */
char *report_markdown(const json_t *report);
