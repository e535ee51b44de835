#include "common/base/log.h"

#include "common/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static enum log_level threshold = LOG_LEVEL_INFO;
static const char *daemon_name;

void log_set_level(enum log_level level) {
    threshold = level;
}

void log_set_daemon(const char *name) {
    daemon_name = name;
}

void log_write(enum log_level level, const char *format, ...) {
    static const char *const labels[] = {"debug: ", "", "warning: ", "error: "};
    if (level < threshold)
        return;

    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* A daemon's log is read by line, so a peer's text must not start one. */
    text_scrub(message, !daemon_name);

    char origin[96] = "";
    if (daemon_name) {
        struct tm utc;
        time_t now = time(NULL);
        size_t length = strftime(origin, sizeof origin, "%FT%TZ ", gmtime_r(&now, &utc));
        snprintf(origin + length, sizeof origin - length, "%s: ", daemon_name);
    }
    /* On a terminal, the line replaces any progress display. */
    const char *erase = isatty(STDERR_FILENO) ? "\r\033[K" : "";
    fprintf(stderr, "%s%s%s%s\n", erase, origin, labels[level], message);
}
