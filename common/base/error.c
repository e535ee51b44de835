#include "common/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Formats into a copy first, because arguments may point into the old message. */
static void compose(struct error *error, const char *tail, const char *format, va_list arguments) {
    char message[sizeof error->message];
    vsnprintf(message, sizeof message, format, arguments);
    size_t length = strlen(message);
    if (tail)
        snprintf(message + length, sizeof message - length, ": %s", tail);
    memcpy(error->message, message, strlen(message) + 1);
}

bool error_set(struct error *error, enum error_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(error, NULL, format, arguments);
    va_end(arguments);
    error->kind = kind;
    return false;
}

bool error_errno(struct error *error, enum error_kind kind, const char *format, ...) {
    const char *cause = strerror(errno);
    va_list arguments;
    va_start(arguments, format);
    compose(error, cause, format, arguments);
    va_end(arguments);
    error->kind = kind;
    return false;
}

bool error_prefix(struct error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(error, error->message, format, arguments);
    va_end(arguments);
    return false;
}
