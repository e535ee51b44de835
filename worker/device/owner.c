#include "worker/device/owner.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel's PROC_PID_INIT_INO. */
static const ino_t HOST_PID_NAMESPACE = 0xEFFFFFFC;

enum {
    MAX_GENERATIONS = 64
};

static pid_t parent_of(pid_t pid) {
    char *status = sysfs_read("/proc/%d/status", pid);
    pid_t parent = (pid_t)sysfs_number(status, "PPid", 10);
    free(status);
    return parent;
}

static bool descends_from(pid_t pid, pid_t ancestor) {
    for (int generation = 0; pid > 0 && generation < MAX_GENERATIONS; generation++) {
        if (pid == ancestor)
            return true;
        pid = parent_of(pid);
    }
    return false;
}

enum process_owner owner_of(pid_t pid) {
    if (descends_from(pid, getpid()))
        return OWNER_US;
    /* Read after the walk, so that a runner which ends meanwhile is not taken for a stranger. */
    char *name = sysfs_read("/proc/%d/comm", pid);
    enum process_owner owner = OWNER_UNKNOWN;
    if (name)
        owner = text_equal(name, "tunefleet") ? OWNER_US : OWNER_STRANGER;
    free(name);
    return owner;
}

bool owner_is_plausible(pid_t pid, const char *library) {
    /* Sandboxes report all their processes under the number of their first. */
    if (descends_from(getppid(), pid))
        return false;
    char *maps = sysfs_read("/proc/%d/maps", pid);
    if (maps) {
        bool mapped = strstr(maps, library) != NULL;
        free(maps);
        return mapped;
    }
    struct stat space;
    return stat("/proc/self/ns/pid", &space) == 0 && space.st_ino == HOST_PID_NAMESPACE;
}

bool owner_sees_everyone(void) {
    char *status = sysfs_read("/proc/self/status");
    uint64_t capabilities = sysfs_number(status, "CapEff", 16);
    free(status);
    return (capabilities >> CAP_SYS_PTRACE) & 1;
}
