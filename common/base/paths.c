#include "common/base/paths.h"

#include "common/base/files.h"
#include "common/base/memory.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *paths_self(void) {
    char *path = realpath("/proc/self/exe", NULL);
    return path ? path : xstrdup("./tunefleet");
}

static void cut_last_name(char *path) {
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
}

/* A build tree keeps everything beside the program. An installation has it under the prefix, one
 * folder up from bin/ and two from libexec/tunefleet/. */
static char *locate(const char *in_build_tree, const char *in_prefix, const char *name) {
    char *folder = paths_self();
    cut_last_name(folder);
    char *marker = xasprintf("%s/share/kernels", folder);
    const char *below = in_build_tree;
    if (!folder_exists(marker)) {
        if (text_ends_with(folder, "/libexec/tunefleet"))
            cut_last_name(folder);
        cut_last_name(folder);
        below = in_prefix;
    }
    char *path = xasprintf("%s/%s%s", folder, below, name);
    free(marker);
    free(folder);
    return path;
}

char *paths_data(const char *name) {
    return locate("share/", "share/tunefleet/", name);
}

char *paths_helper(const char *name) {
    return locate("", "libexec/tunefleet/", name);
}

char *paths_default_state(void) {
    const char *base = getenv("XDG_STATE_HOME");
    if (base && *base == '/')
        return xasprintf("%s/tunefleet", base);
    if (geteuid() == 0)
        return xstrdup("/var/lib/tunefleet");
    return xasprintf("%s/.local/state/tunefleet", g_get_home_dir());
}
