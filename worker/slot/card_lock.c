#include "worker/slot/card_lock.h"

#include "common/base/files.h"
#include "common/base/hash.h"
#include "common/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Holding is an flock and wanting is a record lock. The two are independent, both work on a file
 * that another user owns, and both end with the process. */
struct card_lock {
    int file;
};

/* Every user must come to the same answer, so our own rights do not count. */
static const char *lock_folder(void) {
    const char *chosen = getenv("TUNEFLEET_LOCK_DIR");
    if (chosen && *chosen)
        return chosen;
    struct stat status;
    struct statvfs disk; /* a container's image may be read-only */
    bool open_to_all = stat("/run/lock", &status) == 0 && (status.st_mode & S_IWOTH) &&
                       statvfs("/run/lock", &disk) == 0 && !(disk.f_flag & ST_RDONLY);
    return open_to_all ? "/run/lock" : "/tmp";
}

/* In a sticky folder, O_CREAT is refused on a file that another user owns. */
static int open_shared(const char *path) {
    const int flags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    int file = open(path, flags);
    if (file >= 0 || errno != ENOENT)
        return file;
    file = open(path, flags | O_CREAT | O_EXCL, 0644);
    if (file < 0)
        return errno == EEXIST ? open(path, flags) : -1;
    fchmod(file, 0644);
    return file;
}

struct card_lock *card_lock_open(const struct device *device, struct error *error) {
    const char *folder = lock_folder();
    if (!folder_exists(folder) && !folder_create(folder, 0755, error))
        return NULL;
    char hash[HASH_TEXT_SIZE];
    hash_bytes(device->uuid, strlen(device->uuid), hash);
    char *path = xasprintf("%s/tunefleet-card-%s.lock", folder, hash);
    struct card_lock *lock = NULL;
    int file = open_shared(path);
    if (file < 0) {
        error_errno(error, ERROR_FAILED,
                    "cannot open the card's lock %s (TUNEFLEET_LOCK_DIR names another folder)",
                    path);
    } else {
        lock = xcalloc(1, sizeof *lock);
        lock->file = file;
    }
    free(path);
    return lock;
}

void card_lock_close(struct card_lock *lock) {
    if (lock)
        close(lock->file);
    free(lock);
}

bool card_lock_take(struct card_lock *lock) {
    return flock(lock->file, LOCK_EX | LOCK_NB) == 0;
}

void card_lock_release(struct card_lock *lock) {
    flock(lock->file, LOCK_UN);
}

void card_lock_want(struct card_lock *lock, bool wanted) {
    struct flock range = {.l_type = wanted ? F_RDLCK : F_UNLCK, .l_len = 1};
    fcntl(lock->file, F_OFD_SETLK, &range);
}

bool card_lock_wanted_by_another(const struct card_lock *lock) {
    struct flock range = {.l_type = F_WRLCK, .l_len = 1};
    return fcntl(lock->file, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}
