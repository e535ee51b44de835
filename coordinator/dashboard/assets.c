#include "coordinator/dashboard/assets.h"

#include "common/base/memory.h"
#include "common/base/resource.h"

#include <stdio.h>
#include <string.h>

extern const struct resource dashboard_top[], dashboard_pages[], dashboard_parts[],
    dashboard_styles[];

static const struct resource *find_file(const char *path) {
    static const struct {
        const char *prefix;
        const struct resource *files;
    } folders[] = {{"/", dashboard_top},
                   {"/pages/", dashboard_pages},
                   {"/parts/", dashboard_parts},
                   {"/styles/", dashboard_styles}};
    for (size_t i = 0; i < ARRAY_LENGTH(folders); i++)
        for (const struct resource *file = folders[i].files; file->name; file++)
            if (text_starts_with(path, folders[i].prefix) &&
                text_equal(path + strlen(folders[i].prefix), file->name))
                return file;
    return NULL;
}

static const char *type_of(const char *name) {
    if (text_ends_with(name, ".js"))
        return "text/javascript; charset=utf-8";
    if (text_ends_with(name, ".css"))
        return "text/css; charset=utf-8";
    return text_ends_with(name, ".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

void assets_answer(const char *path, const char *cached_etag, struct reply *reply) {
    const struct resource *file = find_file(text_equal(path, "/") ? "/index.html" : path);
    if (!file) {
        reply_error(reply, STATUS_NOT_FOUND, NULL, "no such page; the dashboard starts at /");
        return;
    }
    char hash[HASH_TEXT_SIZE];
    hash_bytes(file->bytes, file->length, hash);
    snprintf(reply->etag, sizeof reply->etag, "\"%s\"", hash);
    reply->type = type_of(file->name);
    reply->status = text_equal(cached_etag, reply->etag) ? STATUS_NOT_MODIFIED : STATUS_OK;
    text_add(&reply->body, file->bytes, file->length);
}
