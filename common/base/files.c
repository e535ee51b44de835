#include "common/base/files.h"

#include "common/base/decoder.h"
#include "common/base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_read(const char *path, size_t limit, struct text *content, struct error *error) {
    int fd = text_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, ERROR_INPUT, "cannot read %s", path);

    char chunk[65536];
    bool ok = true;
    text_add(content, "", 0);
    for (size_t total = 0; ok;) {
        ssize_t length = read(fd, chunk, sizeof chunk);
        if (length == 0)
            break;
        if (length < 0) {
            ok = errno == EINTR || error_errno(error, ERROR_INPUT, "cannot read %s", path);
            continue;
        }
        total += (size_t)length;
        if (total > limit)
            ok = error_set(error, ERROR_INPUT, "%s is larger than the limit of %zu %s", path,
                           limit >> (limit < 1 << 20 ? 0 : 20), limit < 1 << 20 ? "bytes" : "MiB");
        else
            text_add(content, chunk, (size_t)length);
    }
    close(fd);
    return ok;
}

bool file_decode_text(struct text *content, struct error *error) {
    struct decoder decoder = {0};
    size_t length = content->length;
    g_autofree char *bytes = text_take(content);
    decoder_add(&decoder, bytes, length, content);
    return decoder_finish(&decoder) ||
           error_set(error, ERROR_INPUT,
                     "starts as %s but cannot be read as that; save it as UTF-8", decoder.encoding);
}

bool file_read_text(const char *path, size_t limit, struct text *content, struct error *error) {
    return file_read(path, limit, content, error) &&
           (file_decode_text(content, error) || error_prefix(error, "%s", path));
}

static bool write_all(int fd, const char *bytes, size_t length) {
    while (length) {
        ssize_t written = write(fd, bytes, length);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0)
            bytes += written, length -= (size_t)written;
    }
    return true;
}

void file_sync_parent(const char *path) {
    g_autofree char *parent = g_path_get_dirname(path);
    int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

bool file_write_atomic(const char *path, const void *bytes, size_t length, int mode,
                       struct error *error) {
    /* GLib's own way would show its temporary file to those who list the folder. */
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *temporary = xasprintf("%s/.tunefleet-XXXXXX", folder);
    int fd = mkostemp(temporary, O_CLOEXEC);
    bool ok = fd >= 0 && write_all(fd, bytes, length) && fchmod(fd, (mode_t)mode) == 0 &&
              fsync(fd) == 0 && rename(temporary, path) == 0;
    if (!ok)
        error_errno(error, ERROR_FAILED, "cannot write %s", path);
    if (fd >= 0)
        close(fd);
    if (!ok && fd >= 0)
        unlink(temporary);
    if (ok)
        file_sync_parent(path);
    return ok;
}

void folder_remove_temporaries(const char *folder) {
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (g_pattern_match_simple(".tunefleet-??????", name))
            unlink(path);
    }
}

bool file_exists(const char *path) {
    return g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

bool folder_exists(const char *path) {
    return g_file_test(path, G_FILE_TEST_IS_DIR);
}

static int is_listed(const struct dirent *entry) {
    return entry->d_name[0] != '.' && !text_ends_with(entry->d_name, "~");
}

json_t *folder_list(const char *path) {
    json_t *names = json_array();
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_listed, alphasort);
    for (int i = 0; i < count; i++) {
        json_array_append_new(names, json_string(entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return names;
}

bool folder_create(const char *path, int mode, struct error *error) {
    if (!*path)
        return error_set(error, ERROR_INPUT, "a folder's name cannot be empty");
    /* Only the last folder gets `mode`. The dot makes a final slash harmless. */
    g_autofree char *whole = g_build_filename(path, ".", NULL);
    g_autofree char *folder = g_path_get_dirname(whole), *parent = g_path_get_dirname(folder);
    return (g_mkdir_with_parents(parent, 0755) == 0 && g_mkdir_with_parents(folder, mode) == 0) ||
           error_errno(error, ERROR_INPUT, "cannot create the folder %s", path);
}

bool folder_require_writable(const char *path, struct error *error) {
    if (!folder_create(path, 0755, error))
        return false;
    char *probe = xasprintf("%s/.tunefleet-XXXXXX", path);
    int fd = mkostemp(probe, O_CLOEXEC);
    bool ok = (fd >= 0 && write_all(fd, "\n", 1)) ||
              error_errno(error, ERROR_INPUT, "cannot write in the folder %s", path);
    if (fd >= 0) {
        close(fd);
        unlink(probe);
    }
    free(probe);
    return ok;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path) == 0 || errno == ENOENT ? 0 : -1;
}

bool folder_remove(const char *path) {
    return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT;
}

char *folder_create_temporary(const char *stem, struct error *error) {
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent == '/' ? parent : "/tmp";
    char *folder = xasprintf("%s/%s-XXXXXX", parent, stem);
    if (mkdtemp(folder))
        return folder;
    error_errno(error, ERROR_FAILED, "cannot create a folder in %s (TMPDIR names another)", parent);
    free(folder);
    return NULL;
}

int folder_lock(const char *folder) {
    /* Some network file systems cannot lock a folder; each file is still replaced whole there. */
    int lock = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (lock >= 0)
        flock(lock, LOCK_EX);
    return lock;
}

void folder_unlock(int *lock) {
    if (*lock >= 0)
        close(*lock);
    *lock = -1;
}
