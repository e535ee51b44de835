#include "worker/doctor/finding.h"

#include "common/base/json.h"
#include "common/base/text.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MAX_SENTENCE_BYTES = 4096
};

static const char *const verdict_names[] = {
    [VERDICT_OK] = "ok",
    [VERDICT_ABSENT] = "absent",
    [VERDICT_WARNING] = "warning",
    [VERDICT_FAILED] = "failed",
};

static PRINTF_LIKE(1, 0) json_t *sentence(const char *format, va_list arguments) {
    char text[MAX_SENTENCE_BYTES];
    vsnprintf(text, sizeof text, format, arguments);
    return json_text(text);
}

json_t *finding_add(json_t *findings, const char *check, enum verdict verdict, const char *format,
                    ...) {
    va_list arguments;
    va_start(arguments, format);
    json_t *finding =
        json_pack("{s:s, s:s, s:o, s:n}", "check", check, "status", verdict_names[verdict],
                  "message", sentence(format, arguments), "fix");
    va_end(arguments);
    json_array_append_new(findings, finding);
    return finding;
}

void finding_fix(json_t *finding, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_object_set_new(finding, "fix", sentence(format, arguments));
    va_end(arguments);
}

size_t findings_count(const json_t *findings, enum verdict verdict) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(findings); i++)
        count += text_equal(json_get_string(json_array_get(findings, i), "status", NULL),
                            verdict_names[verdict]);
    return count;
}
