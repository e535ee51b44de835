/* One line of the doctor's report: {"check", "status", "message", "fix"}. */
#pragma once

#include "common/base/error.h"

#include <jansson.h>

enum verdict {
    VERDICT_OK,
    VERDICT_ABSENT, /* not on this host, which does not need it */
    VERDICT_WARNING,
    VERDICT_FAILED,
};

/* Appends to an array. The result is borrowed, for `finding_fix` and for further figures. */
json_t *finding_add(json_t *findings, const char *check, enum verdict verdict, const char *format,
                    ...) PRINTF_LIKE(4, 5);
void finding_fix(json_t *finding, const char *format, ...) PRINTF_LIKE(2, 3);
size_t findings_count(const json_t *findings, enum verdict verdict);
