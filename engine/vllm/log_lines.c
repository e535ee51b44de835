#include "engine/vllm/log_lines.h"

#include "common/base/decoder.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <ctype.h>
#include <glib.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum {
    CHUNK_BYTES = 1 << 18,
    /* A longer line is scanned in pieces, which overlap by more than any one message. */
    LONGEST_LINE = 1 << 20,
    OVERLAP_BYTES = 1 << 14,
    MAX_JSON_LEVELS = 8,
    MAX_WORDS = 16,
};

struct scan {
    const struct log_reader *reader;
    struct error *error;
    bool failed;
};

/* The length of a colour code: raw, or as JSON, syslog, `cat -v` and repr() write one. */
static size_t colour_length(const char *text) {
    static const char *const escapes[] = {"\x1b[", "\\u001b[", "\\u001B[", "#033[",
                                          "^[[",   "\\x1b[",   "\\033["};
    if (!strchr("\x1b\\#^", *text))
        return 0;
    for (size_t i = 0; i < ARRAY_LENGTH(escapes); i++) {
        size_t length = strlen(escapes[i]);
        if (strncmp(text, escapes[i], length) == 0) {
            length += strspn(text + length, "0123456789;?");
            return length + (isalpha((unsigned char)text[length]) != 0);
        }
    }
    return 0;
}

/* Without colours, and with plain spaces for NUL and for a web page's no-break space. */
static char *plain_text(const char *line, size_t length) {
    char *text = xcalloc(length + 1, 1), *end = text;
    for (size_t i = 0; i < length; i++)
        text[i] = line[i] ? line[i] : ' ';
    for (const char *next = text; *next;) {
        size_t colour = colour_length(next);
        if (colour) {
            next += colour;
        } else if (next[0] == '\xc2' && next[1] == '\xa0') {
            *end++ = ' ';
            next += 2;
        } else {
            *end++ = *next++;
        }
    }
    *end = '\0';
    return text;
}

static void scan_text(const char *line, size_t length, struct scan *scan) {
    g_autofree char *text = plain_text(line, length);
    scan->failed = scan->failed || !scan->reader->take(text, scan->reader->context, scan->error);
}

static void scan_line(const char *line, size_t length, int level, struct scan *scan);

static void scan_json(json_t *value, int level, struct scan *scan) {
    const char *key;
    size_t index;
    json_t *member;
    if (json_is_string(value))
        scan_line(json_string_value(value), json_string_length(value), level, scan);
    json_object_foreach (value, key, member)
        scan_json(member, level, scan);
    json_array_foreach (value, index, member)
        scan_json(member, level, scan);
}

/* Only escapes make a JSON record differ from its text. Collectors wrap records in records. */
static void scan_line(const char *line, size_t length, int level, struct scan *scan) {
    const char *brace = memchr(line, '{', length);
    json_t *record = NULL;
    if (brace && level < MAX_JSON_LEVELS && memchr(line, '\\', length))
        record = json_loadb(brace, length - (size_t)(brace - line), JSON_ALLOW_NUL, NULL);
    scan_text(line, record ? (size_t)(brace - line) : length, scan);
    if (record)
        scan_json(record, level + 1, scan);
    json_decref(record);
}

/* `hits` remembers where each word comes next, or `end`. */
static const char *next_hit(const char *const *words, const char **hits, const char *from,
                            const char *end) {
    const char *first = end;
    for (size_t i = 0; words[i]; i++) {
        if (!hits[i] || hits[i] < from)
            hits[i] = memmem(from, (size_t)(end - from), words[i], strlen(words[i]));
        hits[i] = hits[i] ? hits[i] : end;
        first = MIN(first, hits[i]);
    }
    return first;
}

/* Scans the whole lines that `pending` holds, and keeps the rest. */
static void scan_pending(struct text *pending, bool last, struct scan *scan) {
    char *data = pending->data;
    if (!pending->length)
        return;
    const char *newline = memrchr(data, '\n', pending->length);
    size_t done = newline ? (size_t)(newline + 1 - data) : 0, limit = done;
    if (last || pending->length - done > LONGEST_LINE) {
        limit = pending->length;
        done = last ? limit : limit - OVERLAP_BYTES;
    }
    const char *next = data, *end = data + limit, *hit, *hits[MAX_WORDS] = {0};
    while ((hit = next_hit(scan->reader->words, hits, next, end)) < end) {
        const char *start = memrchr(next, '\n', (size_t)(hit - next));
        start = start ? start + 1 : next;
        next = memchr(hit, '\n', (size_t)(end - hit));
        next = next ? next : end;
        scan_line(start, (size_t)(next - start), 0, scan);
    }
    pending->length -= done;
    memmove(data, data + done, pending->length);
}

static bool scan_file(gzFile file, struct scan *scan) {
    g_autofree char *chunk = xcalloc(CHUNK_BYTES, 1);
    struct decoder decoder = {0};
    struct text pending = {0};
    int count;
    do {
        count = gzread(file, chunk, CHUNK_BYTES);
        decoder_add(&decoder, chunk, count > 0 ? (size_t)count : 0, &pending);
        scan_pending(&pending, count <= 0, scan);
    } while (count > 0 && !scan->failed);
    /* A log is often cut in the middle of a character, and the rest of it still counts. */
    decoder_finish(&decoder);
    text_free(&pending);
    int fault;
    const char *message = gzerror(file, &fault);
    const char *cause = strrchr(message, ':');
    return !scan->failed && (fault == Z_OK || error_set(scan->error, ERROR_INPUT, "%s",
                                                        cause ? cause + 2 : message));
}

bool log_lines_read(const char *path, const struct log_reader *reader, struct error *error) {
    gzFile file = text_equal(path, "-") ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path, "rbe");
    if (!file)
        return error_errno(error, ERROR_INPUT, "cannot read the log %s", path);
    bool ok = scan_file(file, &(struct scan){reader, error}) ||
              error_prefix(error, "cannot read the log %s", path);
    gzclose(file);
    return ok;
}
