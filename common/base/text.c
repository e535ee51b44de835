#include "common/base/text.h"

#include "common/base/memory.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <glib.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void reserve(struct text *text, size_t extra) {
    if (text->length + extra < text->capacity)
        return;
    text->capacity = 2 * (text->length + extra) + 32;
    text->data = xrealloc(text->data, text->capacity, 1);
}

void text_add(struct text *text, const void *bytes, size_t length) {
    reserve(text, length);
    if (length)
        memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_printf(struct text *text, const char *format, ...) {
    for (size_t needed = 64;;) {
        reserve(text, needed);
        size_t room = text->capacity - text->length;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(text->data + text->length, room, format, arguments);
        va_end(arguments);
        needed = length < 0 ? 0 : (size_t)length;
        if (needed < room) {
            text->length += needed;
            return;
        }
    }
}

void text_add_shell_word(struct text *text, const char *word) {
    bool plain = *word;
    for (const char *at = word; *at; at++)
        plain = plain && (isalnum((unsigned char)*at) || strchr("_-+=.,:/@%", *at));
    g_autofree char *quoted = plain ? NULL : g_shell_quote(word);
    text_printf(text, "%s", plain ? word : quoted);
}

static void add_quoted(struct text *text, const char *guard, const char *field) {
    g_autoptr(GString) doubled = g_string_new(field);
    g_string_replace(doubled, "\"", "\"\"", 0);
    text_printf(text, "\"%s%s\"", guard, doubled->str);
}

void text_add_csv_field(struct text *text, const char *field) {
    double number;
    const char *start = field + strspn(field, " ");
    if (*start && strchr("=+-@\t\r\n", *start) && !text_to_real(field, &number))
        add_quoted(text, "'", field);
    else if (strpbrk(field, ",;\"\t\r\n"))
        add_quoted(text, "", field);
    else
        text_add(text, field, strlen(field));
}

char *text_take(struct text *text) {
    char *data = text->data ? text->data : xstrdup("");
    *text = (struct text){0};
    return data;
}

void text_free(struct text *text) {
    free(text->data);
    *text = (struct text){0};
}

bool text_equal(const char *left, const char *right) {
    return g_strcmp0(left, right) == 0;
}

bool text_starts_with(const char *text, const char *prefix) {
    return g_str_has_prefix(text, prefix);
}

size_t text_shared_prefix(const char *left, const char *right) {
    size_t shared = 0;
    while (left[shared] && left[shared] == right[shared])
        shared++;
    return shared;
}

bool text_ends_with(const char *text, const char *suffix) {
    return g_str_has_suffix(text, suffix);
}

bool text_is_word(const char *text, const char *extra) {
    if (!text || !*text || strlen(text) > TEXT_MAX_WORD || *text == '.' || *text == '-')
        return false;
    for (; *text; text++) {
        if (!isalnum((unsigned char)*text) && !strchr(extra, *text))
            return false;
    }
    return true;
}

bool text_is_choice(const char *text, const char *choices) {
    for (size_t length; text && *choices; choices += length + (choices[length] == '|')) {
        length = strcspn(choices, "|");
        if (strlen(text) == length && strncmp(text, choices, length) == 0)
            return true;
    }
    return false;
}

bool text_is_loopback(const char *host) {
    struct in_addr address;
    return strcasecmp(host, "localhost") == 0 || text_equal(host, "[::1]") ||
           (inet_pton(AF_INET, host, &address) == 1 &&
            ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

bool text_is_utf8(const char *bytes, size_t length) {
    return g_utf8_validate_len(bytes, length, NULL);
}

void text_scrub(char *text, bool keep_newlines) {
    for (size_t at = 0, step; text[at]; at += step) {
        gunichar code = g_utf8_get_char_validated(text + at, -1);
        step = (size_t)(g_utf8_skip[(guchar)text[at]]);
        if (!g_unichar_validate(code))
            text[at] = '?', step = 1;
        else if (code == '\n' && keep_newlines)
            continue;
        else if (code == '\n' || code == '\t' || code == '\r')
            text[at] = ' ';
        else if (g_unichar_iscntrl(code))
            memset(text + at, '?', step);
    }
}

bool text_to_int(const char *text, int64_t *value) {
    return g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, value, NULL);
}

bool text_to_real(const char *text, double *value) {
    char *end;
    *value = strtod(text, &end);
    return end != text && !*end && isfinite(*value) && !strpbrk(text, "xX \t\r\n");
}

const char *text_duration(double seconds, char buffer[32]) {
    long whole = seconds > 0 ? lround(fmin(seconds, 1e9)) : 0;
    if (whole < 60)
        snprintf(buffer, 32, "%ld s", whole);
    else if (whole < 3600)
        snprintf(buffer, 32, "%ld min %ld s", whole / 60, whole % 60);
    else
        snprintf(buffer, 32, "%ld h %ld min", whole / 3600, whole / 60 % 60);
    return buffer;
}

const char *text_plural(uint64_t count) {
    return count == 1 ? "" : "s";
}
