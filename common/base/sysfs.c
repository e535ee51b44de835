#include "common/base/sysfs.h"

#include "common/base/files.h"

#include <glib.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FILE_BYTES = 16 << 20
};

char *sysfs_read(const char *format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);

    struct text content = {0};
    struct error ignored;
    if (!file_read(path, MAX_FILE_BYTES, &content, &ignored)) {
        text_free(&content);
        return NULL;
    }
    return g_strchomp(text_take(&content));
}

const char *sysfs_field(const char *content, const char *key) {
    for (const char *line = content; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (!text_starts_with(line, key))
            continue;
        size_t separators = strspn(line + strlen(key), " \t:");
        if (separators)
            return line + strlen(key) + separators;
    }
    return NULL;
}

uint64_t sysfs_number(const char *content, const char *key, int base) {
    const char *field = sysfs_field(content, key);
    return field ? strtoull(field, NULL, base) : 0;
}
