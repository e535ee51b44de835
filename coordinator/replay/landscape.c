#include "coordinator/replay/landscape.h"

#include "common/base/files.h"
#include "coordinator/replay/builder.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

static bool gunzip(struct text *content, struct error *error) {
    if (content->length < 2 || memcmp(content->data, "\x1f\x8b", 2) != 0)
        return true;
    z_stream stream = {.next_in = (Bytef *)content->data, .avail_in = (uInt)content->length};
    struct text unpacked = {0};
    int status = inflateInit2(&stream, MAX_WBITS + 16);
    while (status == Z_OK && unpacked.length <= LANDSCAPE_MAX_BYTES) {
        Bytef buffer[1 << 16];
        stream.next_out = buffer;
        stream.avail_out = sizeof buffer;
        status = inflate(&stream, Z_NO_FLUSH);
        text_add(&unpacked, buffer, sizeof buffer - stream.avail_out);
        if (status == Z_STREAM_END && stream.avail_in)
            status = inflateReset(&stream);
    }
    inflateEnd(&stream);
    text_free(content);
    *content = unpacked;
    if (content->length > LANDSCAPE_MAX_BYTES)
        return error_set(error, ERROR_INPUT, "unpacks to more than %d MiB",
                         LANDSCAPE_MAX_BYTES >> 20);
    return status == Z_STREAM_END ||
           error_set(error, ERROR_INPUT, "the gzip data is damaged or cut short");
}

static bool read_content(struct builder *builder, struct text *content, bool alone,
                         struct error *error) {
    if (!gunzip(content, error) || !file_decode_text(content, error))
        return false;
    if (!content->length)
        return error_set(error, ERROR_INPUT, "is empty");
    if (content->data[strspn(content->data, " \t\r\n")] != '{')
        return builder_read_csv(builder, content->data, error);
    if (!alone)
        return error_set(error, ERROR_INPUT, "a T4 file must be replayed by itself");
    return builder_read_t4(builder, content, error);
}

struct landscape *landscape_read(const char *const *paths, size_t count, struct error *error) {
    struct builder *builder = builder_new();
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct text content = {0};
        ok = file_read(paths[i], LANDSCAPE_MAX_BYTES, &content, error) &&
             (read_content(builder, &content, count == 1, error) ||
              error_prefix(error, "%s", paths[i]));
        text_free(&content);
    }
    struct landscape *landscape = ok ? builder_finish(builder, error) : NULL;
    builder_free(builder);
    return landscape;
}

void landscape_free(struct landscape *landscape) {
    if (!landscape)
        return;
    for (size_t i = 0; i < landscape->cell_count; i++)
        free(landscape->cells[i].rows);
    free(landscape->cells);
    space_free(landscape->space);
    free(landscape);
}

static int compare_config_to_row(const void *config, const void *row) {
    uint64_t wanted = *(const uint64_t *)config;
    uint64_t found = ((const struct landscape_row *)row)->config;
    return (wanted > found) - (wanted < found);
}

const struct landscape_row *landscape_find(const struct landscape *landscape, size_t cell,
                                           uint64_t config) {
    return bsearch(&config, landscape->cells[cell].rows, landscape->cells[cell].row_count,
                   sizeof(struct landscape_row), compare_config_to_row);
}
