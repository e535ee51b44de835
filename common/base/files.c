#include "common/base/files.h"

#include "common/base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <iconv.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

const char *file_detect_encoding(const void *start, size_t length, size_t *bom_length) {
    static const struct {
        const char *bom;
        size_t length;
        const char *name;
    } marks[] = {
        {"\xff\xfe\0\0", 4, "UTF-32LE"}, {"\0\0\xfe\xff", 4, "UTF-32BE"},
        {"\xff\xfe", 2, "UTF-16LE"},     {"\xfe\xff", 2, "UTF-16BE"},
        {"\xef\xbb\xbf", 3, "UTF-8"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(marks); i++) {
        if (length >= marks[i].length && memcmp(start, marks[i].bom, marks[i].length) == 0) {
            *bom_length = marks[i].length;
            return marks[i].name;
        }
    }
    /* Without a mark: our files start with ASCII, so the zero bytes tell. */
    *bom_length = 0;
    unsigned zeros = 0;
    for (size_t i = 0; length >= 4 && i < 4; i++)
        zeros = zeros << 1 | (((const char *)start)[i] == 0);
    switch (zeros) {
    case 0x7:
        return "UTF-32LE";
    case 0xe:
        return "UTF-32BE";
    case 0x5:
        return "UTF-16LE";
    case 0xa:
        return "UTF-16BE";
    default:
        return "UTF-8";
    }
}

static bool add_as_utf8(struct text *content, char *bytes, size_t length, const char *encoding) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    size_t room = 2 * length;
    char *converted = xcalloc(room, 1), *end = converted;
    bool ok = iconv(converter, &bytes, &length, &end, &room) != (size_t)-1;
    text_add(content, converted, (size_t)(end - converted));
    free(converted);
    iconv_close(converter);
    return ok;
}

bool file_decode_text(struct text *content, struct error *error) {
    size_t bom;
    text_add(content, "", 0);
    const char *encoding = file_detect_encoding(content->data, content->length, &bom);
    if (text_equal(encoding, "UTF-8")) {
        content->length -= bom;
        memmove(content->data, content->data + bom, content->length + 1);
        return true;
    }
    struct text raw = *content;
    *content = (struct text){0};
    bool ok = add_as_utf8(content, raw.data + bom, raw.length - bom, encoding);
    text_free(&raw);
    return ok || error_set(error, ERROR_INPUT,
                           "starts as %s but cannot be read as that; save it as UTF-8", encoding);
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

bool file_write_atomic(const char *path, const void *bytes, size_t length, int mode,
                       struct error *error) {
    char *copy = xstrdup(path);
    const char *folder = dirname(copy);
    char *temporary = xasprintf("%s/.tunefleet-XXXXXX", folder);
    int fd = mkostemp(temporary, O_CLOEXEC);
    bool ok = fd >= 0 && write_all(fd, bytes, length) && fchmod(fd, (mode_t)mode) == 0 &&
              fsync(fd) == 0 && rename(temporary, path) == 0;
    if (!ok)
        error_errno(error, ERROR_FAILED, "cannot write %s", path);
    if (fd >= 0)
        close(fd);
    if (!ok && fd >= 0)
        unlink(temporary);

    int folder_fd = ok ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder_fd >= 0) {
        fsync(folder_fd);
        close(folder_fd);
    }
    free(temporary);
    free(copy);
    return ok;
}

bool file_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

bool folder_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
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
    char *parent = xstrdup(path);
    for (char *slash = strchr(parent + 1, '/'); slash && slash[1]; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        /* A failure that matters shows again below. */
        mkdir(parent, 0755);
        *slash = '/';
    }
    free(parent);
    if (mkdir(path, (mode_t)mode) == 0)
        return true;
    int cause = errno;
    if (folder_exists(path))
        return true;
    errno = cause == EEXIST ? ENOTDIR : cause;
    return error_errno(error, ERROR_INPUT, "cannot create the folder %s", path);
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
