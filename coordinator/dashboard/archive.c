#include "coordinator/dashboard/archive.h"

#include "common/base/json.h"
#include "common/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <zip.h>

static const zip_uint32_t PLAIN_FILE_MODE = 0100644;

static bool add_file(zip_t *archive, const json_t *file) {
    const char *name = json_get_string(file, "name", "");
    const char *content = json_get_string(file, "content", "");
    char *path = json_get_bool(file, "contested")
                     ? xasprintf("shape-%lld/%s", (long long)json_get_int(file, "shape", 0), name)
                     : xstrdup(name);
    zip_source_t *source = zip_source_buffer(archive, content, strlen(content), 0);
    zip_int64_t index = source ? zip_file_add(archive, path, source, ZIP_FL_ENC_UTF_8) : -1;
    free(path);
    if (index < 0)
        zip_source_free(source);
    return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_DEFLATE, 1) == 0 &&
           zip_file_set_external_attributes(archive, index, 0, ZIP_OPSYS_UNIX,
                                            PLAIN_FILE_MODE << 16) == 0;
}

static bool read_all(zip_source_t *source, struct text *bytes) {
    if (zip_source_open(source) != 0)
        return false;
    char buffer[1 << 14];
    zip_int64_t length;
    while ((length = zip_source_read(source, buffer, sizeof buffer)) > 0)
        text_add(bytes, buffer, (size_t)length);
    return zip_source_close(source) == 0 && length == 0;
}

bool archive_add_files(struct text *bytes, const json_t *files, struct error *error) {
    zip_source_t *memory = zip_source_buffer_create(NULL, 0, 0, NULL);
    zip_t *archive = memory ? zip_open_from_source(memory, ZIP_TRUNCATE, NULL) : NULL;
    bool ok = archive != NULL;
    if (ok)
        zip_source_keep(memory);
    for (size_t i = 0; ok && i < json_array_size(files); i++)
        ok = add_file(archive, json_array_get(files, i));
    ok = ok && zip_close(archive) == 0;
    if (!ok && archive)
        zip_discard(archive);
    ok = ok && read_all(memory, bytes);
    zip_source_free(memory);
    return ok || error_set(error, ERROR_FAILED, "cannot build the archive");
}
