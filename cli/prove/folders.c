#include "cli/prove/folders.h"

#include "cli/session.h"
#include "common/base/files.h"
#include "common/base/memory.h"

#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

static void remove_abandoned(const char *parent) {
    g_autoptr(GDir) listing = g_dir_open(parent, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(parent, name, NULL);
        int lock = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
            folder_remove(path);
        folder_unlock(&lock);
    }
}

/* A new folder in `parent`, named after the time. */
static char *make_unique(const char *parent, struct error *error) {
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%Y%m%d-%H%M%S");
    g_autofree char *path = xasprintf("%s/%s-XXXXXX", parent, time);
    if (!folder_require_writable(parent, error))
        return NULL;
    char *real = mkdtemp(path) ? realpath(path, NULL) : NULL;
    if (!real)
        error_errno(error, ERROR_FAILED, "cannot make a folder in %s", parent);
    return real;
}

bool folders_make(struct folders *folders, const struct options *options, struct error *error) {
    *folders = (struct folders){.lock = -1};
    g_autofree char *state = session_state_folder(options);
    g_autofree char *all_logs = xasprintf("%s/proofs", state);
    g_autofree char *all_scratch = xasprintf("%s/proof-scratch", state);
    const char *named = options_text(options, "log-dir");
    if (named && !folder_require_writable(named, error))
        return error_prefix(error, "--log-dir");
    folders->logs = named ? realpath(named, NULL) : make_unique(all_logs, error);
    if (!folders->logs || !folder_create(all_scratch, 0755, error))
        return false;
    int parent_lock = folder_lock(all_scratch);
    remove_abandoned(all_scratch);
    folders->scratch = make_unique(all_scratch, error);
    folders->lock = folder_lock(folders->scratch);
    folder_unlock(&parent_lock);
    return folders->scratch;
}

void folders_close(struct folders *folders) {
    if (folders->scratch) {
        folder_remove(folders->scratch);
        folder_unlock(&folders->lock);
    }
    free(folders->logs);
    free(folders->scratch);
    *folders = (struct folders){0};
}
