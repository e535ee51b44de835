/* The lines of a server's log, as plain text. */
#pragma once

#include "common/base/error.h"

struct log_reader {
    /* Nearly all lines are of no interest, so only those with one of these are looked at. At most
     * 16; the list ends with NULL. */
    const char *const *words;
    /* Gets a line without colours. The message of a JSON record may have several lines. */
    bool (*take)(const char *text, void *context, struct error *error);
    void *context;
};

/* Reads a log of any size. "-" is standard input; gzip, UTF-16 and JSON lines are recognised. */
MUST_CHECK bool log_lines_read(const char *path, const struct log_reader *reader,
                               struct error *error);
