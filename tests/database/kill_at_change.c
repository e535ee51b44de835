/* Preloaded, it kills the process just before its KILL_AT'th rename or unlink. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void count_change(void) {
    static long changes;
    const char *at = getenv("KILL_AT");
    if (at && ++changes == strtol(at, NULL, 10))
        raise(SIGKILL);
}

int rename(const char *old, const char *new) {
    count_change();
    return renameat(AT_FDCWD, old, AT_FDCWD, new);
}

int unlink(const char *name) {
    count_change();
    return unlinkat(AT_FDCWD, name, 0);
}
