/* Failures carry a kind and a sentence for the user. Fallible functions return false or NULL. */
#pragma once

#include <stdbool.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

enum error_kind {
    ERROR_NONE,
    ERROR_FAILED,      /* the job could not be done: exit 1 */
    ERROR_INPUT,       /* bad usage or bad input: exit 2 */
    ERROR_UNAVAILABLE, /* a server did not answer, and a retry may work: exit 1 */
    ERROR_DENIED,      /* the key lacks the right: exit 1 */
};

struct error {
    enum error_kind kind;
    char message[2048];
};

/* These return false, so that `return error_set(...)` ends a failing function. */
bool error_set(struct error *error, enum error_kind kind, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Appends ": " and the text of errno. */
bool error_errno(struct error *error, enum error_kind kind, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Puts context and ": " in front of the message. */
bool error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
