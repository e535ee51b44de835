#include "engine/vllm/serving_log.h"

#include "common/base/decoder.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/kernel/kernel.h"
#include "engine/vllm/name.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum {
    CHUNK_BYTES = 1 << 18,
    /* A longer line is scanned in pieces, which overlap by more than any one message. */
    LONGEST_LINE = 1 << 20,
    OVERLAP_BYTES = 1 << 14,
    MAX_PATH_BYTES = 4096,
    MAX_JSON_LEVELS = 8,
};

static const char missed_phrase[] = "Config file not found at";
static const char loaded_phrase[] = "Using configuration from";
static const char device_field[] = ",device_name=";

struct scan {
    json_t *files;
    size_t broken; /* names that are cut short, or that no message introduces */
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

static void record(json_t *files, const char *name, const char *path, bool loaded) {
    json_t *file = json_object_get(files, name);
    if (!file) {
        if (json_object_size(files) > MAX_CAMPAIGN_CELLS)
            return;
        file = json_pack("{sb}", "missed", false);
        json_object_set_new(files, name, file);
    }
    if (!loaded)
        json_object_set_new(file, "missed", json_true());
    json_object_set_new(file, "loaded", json_boolean(loaded));
    json_object_set_new(file, "path", json_text(path));
}

/* `field` points at ",device_name=" in the text from `path` on. Returns where the name ends.
 * `phrase` is the message that introduces the path, or NULL. */
static const char *scan_path(const char *path, const char *field, const char *phrase,
                             struct scan *scan) {
    const char *start = field, *after = field + strlen(device_field);
    while (start > path && strchr("0123456789,=ENK", start[-1]))
        start--;
    /* Other kernels, such as Mamba's, report their files in the same words. */
    if (!text_starts_with(start, "N=") && !text_starts_with(start, "E="))
        return after;
    const char *end = memmem(field, strnlen(field, VLLM_MAX_FILE_NAME), ".json", strlen(".json"));
    end = end && end - start <= VLLM_MAX_FILE_NAME ? end + strlen(".json") : start;
    char *name = xasprintf("%.*s", (int)(end - start), start);
    /* An older vLLM left a device's slash in the path. */
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '_';
    struct vllm_name parsed;
    struct error ignored;
    /* No device name has a space: this one runs into another rank's message. */
    if (phrase && vllm_name_parse(name, &parsed, &ignored) && !strpbrk(parsed.device, " \r\n")) {
        path += strspn(path, " \t\r\n,:['\"");
        path = path <= start && start - path <= MAX_PATH_BYTES ? path : start;
        char *whole = xasprintf("%.*s", (int)(end - path), path);
        record(scan->files, name, whole, phrase == loaded_phrase);
        free(whole);
        after = end;
    } else {
        scan->broken++;
    }
    free(name);
    return after;
}

/* A path belongs to the phrase that came last: ranks that share a pipe interleave their lines. */
static void scan_text(const char *line, size_t length, struct scan *scan) {
    char *text = plain_text(line, length);
    const char *path = text, *phrase = NULL;
    for (const char *next = text; (next = strpbrk(next, "CU,"));) {
        bool is_loaded = strncmp(next, loaded_phrase, strlen(loaded_phrase)) == 0;
        if (is_loaded || strncmp(next, missed_phrase, strlen(missed_phrase)) == 0) {
            phrase = is_loaded ? loaded_phrase : missed_phrase;
            path = next += strlen(phrase);
        } else if (strncmp(next, device_field, strlen(device_field)) == 0) {
            path = next = scan_path(path, next, phrase, scan);
        } else {
            next++;
        }
    }
    free(text);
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

/* Scans the whole lines that `pending` holds, and keeps the rest. Nearly all lines name no file,
 * so the search jumps from one name to the next. */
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
    const char *next = data, *end = data + limit, *hit;
    while ((hit = memmem(next, (size_t)(end - next), "device_name", strlen("device_name")))) {
        const char *start = memrchr(next, '\n', (size_t)(hit - next));
        start = start ? start + 1 : next;
        next = memchr(hit, '\n', (size_t)(end - hit));
        next = next ? next : end;
        scan_line(start, (size_t)(next - start), 0, scan);
    }
    pending->length -= done;
    memmove(data, data + done, pending->length);
}

static bool scan_file(gzFile file, struct scan *scan, struct error *error) {
    g_autofree char *chunk = xcalloc(CHUNK_BYTES, 1);
    struct decoder decoder = {0};
    struct text pending = {0};
    int count;
    do {
        count = gzread(file, chunk, CHUNK_BYTES);
        decoder_add(&decoder, chunk, count > 0 ? (size_t)count : 0, &pending);
        scan_pending(&pending, count <= 0, scan);
    } while (count > 0 && json_object_size(scan->files) <= MAX_CAMPAIGN_CELLS);
    /* A log is often cut in the middle of a character, and the rest of it still counts. */
    decoder_finish(&decoder);
    text_free(&pending);
    if (json_object_size(scan->files) > MAX_CAMPAIGN_CELLS)
        return error_set(error, ERROR_INPUT, "it names more than %d config files",
                         MAX_CAMPAIGN_CELLS);
    int fault;
    const char *message = gzerror(file, &fault);
    const char *cause = strrchr(message, ':');
    return fault == Z_OK || error_set(error, ERROR_INPUT, "%s", cause ? cause + 2 : message);
}

bool vllm_log_read(const char *path, json_t *files, struct error *error) {
    gzFile file = text_equal(path, "-") ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path, "rbe");
    if (!file)
        return error_errno(error, ERROR_INPUT, "cannot read the log %s", path);
    struct scan scan = {files};
    bool ok = scan_file(file, &scan, error) || error_prefix(error, "cannot read the log %s", path);
    if (ok && scan.broken)
        log_warning("%s: left out %zu config file name%s without a whole message from vLLM on the "
                    "same line; was the log wrapped or cut?",
                    path, scan.broken, scan.broken == 1 ? "" : "s");
    gzclose(file);
    return ok;
}
