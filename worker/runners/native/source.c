#include "worker/runners/native/source.h"

#include "common/base/json.h"
#include "common/base/resource.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_INCLUDES = 64
};

extern const struct resource native_resources[];

struct expansion {
    const json_t *files;
    struct text text;
    int includes;
};

const char *source_built_in(const char *name) {
    for (const struct resource *file = native_resources; file->name; file++) {
        if (text_equal(file->name, name))
            return file->bytes;
    }
    return NULL;
}

json_t *source_built_in_hash(void) {
    struct text all = {0};
    for (const struct resource *file = native_resources; file->name; file++)
        text_add(&all, file->bytes, file->length);
    char hash[HASH_TEXT_SIZE];
    hash_bytes(all.data, all.length, hash);
    text_free(&all);
    return json_string(hash);
}

static bool names_include(const char *line, size_t length, char name[256]) {
    char start[512];
    snprintf(start, sizeof start, "%.*s", (int)length, line);
    return sscanf(start, " # include \"%255[^\"]", name) == 1;
}

static bool expand(struct expansion *expansion, const char *name, struct error *error) {
    const char *line = json_get_string(expansion->files, name, source_built_in(name));
    if (!line)
        return error_set(error, ERROR_INPUT, "the kernel's folder has no file %s", name);
    if (++expansion->includes > MAX_INCLUDES)
        return error_set(error, ERROR_INPUT, "more than %d includes; does %s include itself?",
                         MAX_INCLUDES, name);
    text_printf(&expansion->text, "#line 1 \"%s\"\n", name);
    for (int number = 1; *line; number++) {
        size_t length = strcspn(line, "\n");
        char included[256];
        if (names_include(line, length, included)) {
            if (!expand(expansion, included, error))
                return false;
            text_printf(&expansion->text, "#line %d \"%s\"", number + 1, name);
        } else {
            text_add(&expansion->text, line, length - (length > 0 && line[length - 1] == '\r'));
        }
        text_add(&expansion->text, "\n", 1);
        line += length + (line[length] == '\n');
    }
    return true;
}

json_t *source_expand(const json_t *files, const char *name, struct error *error) {
    struct expansion expansion = {.files = files};
    text_printf(&expansion.text, "#line 1 \"tunefleet.cl\"\n%s", source_built_in("tunefleet.cl"));
    json_t *source = expand(&expansion, name, error) ? json_string(expansion.text.data) : NULL;
    text_free(&expansion.text);
    return source;
}
