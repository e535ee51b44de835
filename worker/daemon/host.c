#include "worker/daemon/host.h"

#include "common/base/sysfs.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* A process that has imported torch and compiles a large kernel. */
static const double SLOT_BYTES = 768 << 20;
/* No search proposes more at once. */
static const double SLOTS_MAX = 64;

/* Reads a control group's "LIMIT" or "LIMIT PERIOD". Infinite for "max", or without the file. */
static double read_limit(const char *path) {
    char *content = sysfs_read("%s", path), *rest = "";
    double amount = content ? strtod(content, &rest) : 0, period = strtod(rest, NULL);
    free(content);
    return amount <= 0 ? INFINITY : period > 0 ? amount / period : amount;
}

unsigned host_compile_slots(void) {
    cpu_set_t allowed;
    double cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                       ? CPU_COUNT(&allowed)
                       : (double)sysconf(_SC_NPROCESSORS_ONLN);
    cores = fmin(cores, ceil(read_limit("/sys/fs/cgroup/cpu.max")));
    double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    memory = fmin(memory, read_limit("/sys/fs/cgroup/memory.max"));
    return (unsigned)fmax(1, fmin(fmin(cores, memory / SLOT_BYTES), SLOTS_MAX));
}
