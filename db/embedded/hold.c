#include "db/embedded/hold.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/sysfs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int hold_open(const char *home, struct error *error) {
    char *path = xasprintf("%s/locks", home);
    int locks = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (locks < 0)
        error_errno(error, ERROR_INPUT, "cannot use the state folder (see --state): %s", path);
    free(path);
    return locks;
}

bool hold_lock(int locks, enum hold_lock which, short type, bool wait) {
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = which, .l_len = 1};
    return fcntl(locks, wait ? F_OFD_SETLKW : F_OFD_SETLK, &range) == 0;
}

bool hold_server_runs(int locks) {
    struct flock range = {
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = LOCK_SERVER, .l_len = 1};
    return fcntl(locks, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

static json_t *this_host(void) {
    char name[256] = "", processes[64] = "";
    gethostname(name, sizeof name - 1);
    if (readlink("/proc/self/ns/pid", processes, sizeof processes - 1) < 0)
        processes[0] = '\0';
    char *boot = sysfs_read("/proc/sys/kernel/random/boot_id");
    json_t *host = json_pack("{so so so}", "host", json_text(name), "boot",
                             json_text(boot ? boot : ""), "processes", json_text(processes));
    free(boot);
    return host;
}

bool hold_inspect(const char *home, int locks, char **socket_folder, struct error *error) {
    *socket_folder = NULL;
    char *path = xasprintf("%s/host", home);
    json_t *record = json_load_file(path, 0, NULL);
    json_t *here = this_host();
    const char *host = json_get_string(record, "host", "unknown");
    bool same_kernel = json_agree(record, here, "boot") && json_get_string(here, "boot", "")[0];
    bool ok = true;
    if (hold_server_runs(locks)) {
        if (json_agree(record, here, "boot") && json_agree(record, here, "processes"))
            *socket_folder = xstrdup(json_get_string(record, "socket_folder", NULL));
        if (!*socket_folder)
            ok = error_set(error, ERROR_INPUT,
                           "%s is in use on another host or in another container (%s). Give this "
                           "one its own --state, or share a database with --coordinator or --db",
                           home, host);
    } else if (record && !same_kernel && !json_agree(record, here, "host")) {
        ok = error_set(error, ERROR_INPUT,
                       "%s is held by another host (%s). Give this one its own --state or, if "
                       "tunefleet no longer runs there, remove %s",
                       home, host, path);
    }
    json_decref(here);
    json_decref(record);
    free(path);
    return ok;
}

bool hold_record(const char *home, const char *socket_folder, struct error *error) {
    json_t *record = this_host();
    json_object_set_new(record, "socket_folder", json_text(socket_folder));
    char *text = json_compact(record);
    char *path = xasprintf("%s/host", home);
    bool ok = file_write_atomic(path, text, strlen(text), 0644, error);
    free(path);
    free(text);
    json_decref(record);
    return ok;
}

void hold_clear(const char *home, const char *socket_folder) {
    if (socket_folder)
        folder_remove(socket_folder);
    char *path = xasprintf("%s/host", home);
    unlink(path);
    free(path);
}
