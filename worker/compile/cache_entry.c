#include "worker/compile/cache_entry.h"

#include "common/base/files.h"
#include "common/base/hash.h"
#include "common/base/json.h"
#include "common/base/memory.h"

#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    FILE_MAX_BYTES = 1 << 30,
    BLOCK_BYTES = 4096,
};

static char *seal_path(const char *folder) {
    return xasprintf("%s/tunefleet-seal.json", folder);
}

static json_t *read_seal(const char *path) {
    struct text content = {0};
    struct error ignored;
    json_t *seal = NULL;
    if (file_read(path, JSON_MAX_FILE_BYTES, &content, &ignored) && content.length)
        seal = json_parse(content.data, content.length, &ignored);
    text_free(&content);
    return seal;
}

static bool hash_file(const char *path, char hash[HASH_TEXT_SIZE], struct error *error) {
    struct text content = {0};
    bool read = file_read(path, FILE_MAX_BYTES, &content, error);
    hash_bytes(content.length ? content.data : "", content.length, hash);
    text_free(&content);
    return read;
}

static bool list_files(const char *folder, json_t *files, int64_t *bytes, struct error *error) {
    char *roots[] = {(char *)folder, NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        return error_errno(error, ERROR_FAILED, "cannot read %s", folder);
    bool listed = true;
    for (const FTSENT *item; listed && (item = fts_read(walk));) {
        if (item->fts_info == FTS_D)
            *bytes += BLOCK_BYTES;
        if (item->fts_info != FTS_F || item->fts_level == 0)
            continue;
        char hash[HASH_TEXT_SIZE];
        listed = hash_file(item->fts_path, hash, error);
        json_object_set_new(files, item->fts_path + strlen(folder) + 1, json_string(hash));
        *bytes += (item->fts_statp->st_size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
    }
    fts_close(walk);
    return listed;
}

/* Nothing is synced: an entry that a power cut tore fails its hashes, and is built again. */
bool cache_entry_seal(const char *folder, const char *key, double compile_seconds,
                      struct error *error) {
    json_t *files = json_object();
    int64_t bytes = BLOCK_BYTES;
    bool sealed = list_files(folder, files, &bytes, error);
    json_t *seal = json_pack("{s:s, s:f, s:I, s:o}", "key", key, "compile_seconds", compile_seconds,
                             "bytes", (json_int_t)bytes, "files", files);
    char *path = seal_path(folder);
    if (sealed && json_dump_file(seal, path, JSON_COMPACT) != 0)
        sealed = error_errno(error, ERROR_FAILED, "cannot write %s", path);
    free(path);
    json_decref(seal);
    return sealed;
}

static bool files_match(const char *folder, json_t *files) {
    const char *name;
    const json_t *expected;
    json_object_foreach (files, name, expected) {
        char *path = xasprintf("%s/%s", folder, name);
        char hash[HASH_TEXT_SIZE];
        struct error ignored;
        bool same =
            hash_file(path, hash, &ignored) && text_equal(hash, json_string_value(expected));
        free(path);
        if (!same)
            return false;
    }
    return json_is_object(files);
}

bool cache_entry_verify(const char *folder, const char *key, double *compile_seconds) {
    char *path = seal_path(folder);
    json_t *seal = read_seal(path);
    *compile_seconds = json_get_real(seal, "compile_seconds", -1);
    bool intact = text_equal(json_get_string(seal, "key", NULL), key) && *compile_seconds >= 0 &&
                  files_match(folder, json_object_get(seal, "files"));
    if (intact)
        utimensat(AT_FDCWD, path, NULL, 0);
    json_decref(seal);
    free(path);
    return intact;
}

void cache_entry_usage(const char *folder, uint64_t *bytes, double *used_at) {
    char *path = seal_path(folder);
    json_t *seal = read_seal(path);
    int64_t size = json_get_int(seal, "bytes", 0);
    struct stat status;
    bool known = size > 0 && stat(path, &status) == 0;
    *bytes = known ? (uint64_t)size : 0;
    *used_at = known ? (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9 : 0;
    json_decref(seal);
    free(path);
}
