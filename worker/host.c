#include "worker/host.h"

#include "common/files.h"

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
    struct text content = {0};
    struct error ignored;
    double limit = INFINITY;
    if (file_read(path, 256, &content, &ignored) && content.length) {
        char *rest;
        double amount = strtod(content.data, &rest), period = strtod(rest, NULL);
        if (amount > 0)
            limit = period > 0 ? amount / period : amount;
    }
    text_free(&content);
    return limit;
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
