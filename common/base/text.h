/* Growing strings, and checks on text that comes from outside. */
#pragma once

#include "common/base/error.h"

#include <stddef.h>
#include <stdint.h>

/* Starts zeroed. `data` is NUL-terminated once anything was added. */
struct text {
    char *data;
    size_t length;
    size_t capacity;
};

void text_add(struct text *text, const void *bytes, size_t length);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);
/* Adds one word, quoted for a POSIX shell where it needs that. */
void text_add_shell_word(struct text *text, const char *word);
/* Adds one CSV field that a spreadsheet will not read as a formula. */
void text_add_csv_field(struct text *text, const char *field);
/* Hands over the string (never NULL) and empties the buffer. */
char *text_take(struct text *text);
void text_free(struct text *text);

/* Either side may be NULL. */
bool text_equal(const char *left, const char *right);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* How many bytes the two begin alike. */
size_t text_shared_prefix(const char *left, const char *right);
enum {
    TEXT_MAX_WORD = 64
};
/* Letters, digits and the characters of `extra`, not starting with '.' or '-': safe as a file's
 * name and on a command line. NULL is no word. */
bool text_is_word(const char *text, const char *extra);
/* Whether it is one of "a|b|c". */
bool text_is_choice(const char *text, const char *choices);
/* Whether a host, as a URL writes it, is this one. */
bool text_is_loopback(const char *host);
bool text_is_utf8(const char *bytes, size_t length);
/* In place: invalid UTF-8 and control characters become '?'. Newlines stay if asked for. */
void text_scrub(char *text, bool keep_newlines);
/* The whole string must be one decimal integer, or one finite number. */
MUST_CHECK bool text_to_int(const char *text, int64_t *value);
MUST_CHECK bool text_to_real(const char *text, double *value);
/* "42 s", "3 min 5 s", "2 h 10 min". Returns `buffer`. */
const char *text_duration(double seconds, char buffer[32]);
/* "" or "s". */
const char *text_plural(uint64_t count);
