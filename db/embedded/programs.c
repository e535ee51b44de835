#include "db/embedded/programs.h"

#include "common/base/files.h"
#include "common/base/memory.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "db/connection.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

enum {
    COPY_SECONDS = 600,
};

struct candidates {
    struct programs *items;
    size_t count;
};

static void add_folder(struct candidates *list, const char *folder, bool bundled) {
    char *server = xasprintf("%s/postgres", folder);
    /* A link in PATH leads to the folder that has the other programs too. */
    char *real = realpath(server, NULL);
    free(server);
    if (!real)
        return;
    *strrchr(real, '/') = '\0';
    *ARRAY_APPEND(list->items, list->count) = (struct programs){real, 0, bundled};
}

static void add_folder_list(struct candidates *list, const char *variable) {
    char *copy = xstrdup(getenv(variable));
    char *rest = copy;
    for (const char *folder; (folder = strsep(&rest, ":"));)
        if (folder[0])
            add_folder(list, folder, false);
    free(copy);
}

static void add_matches(struct candidates *list, const char *pattern) {
    glob_t matches;
    if (glob(pattern, 0, NULL, &matches) != 0)
        return;
    for (size_t i = matches.gl_pathc; i > 0; i--)
        add_folder(list, matches.gl_pathv[i - 1], false);
    globfree(&matches);
}

/* 0 if the server does not run. */
static int ask_major(const char *folder) {
    char *server = xasprintf("%s/postgres", folder);
    const char *argv[] = {server, "--version", NULL};
    char *output = NULL;
    struct error error;
    int major = 0;
    if (process_run(&(struct process_options){.argv = argv}, 60, &output, &error))
        major = (int)strtol(output + strcspn(output, "0123456789"), NULL, 10);
    free(output);
    free(server);
    return major;
}

bool programs_find(int major, struct programs *found) {
    struct candidates list = {0};
    add_folder_list(&list, "TUNEFLEET_POSTGRESQL");
    char *bundle = paths_helper("postgresql/bin");
    if (bundle)
        add_folder(&list, bundle, true);
    free(bundle);
    add_matches(&list, "/usr/lib/postgresql/[1-9][0-9]/bin");
    add_matches(&list, "/usr/pgsql-[1-9][0-9]/bin");
    add_folder_list(&list, "PATH");

    struct programs *best = NULL;
    for (size_t i = 0; i < list.count && (!best || major == PROGRAMS_NEWEST); i++) {
        struct programs *item = &list.items[i];
        item->major = ask_major(item->folder);
        bool suits = major > 0 ? item->major == major : item->major >= DB_OLDEST_MAJOR;
        if (suits && (!best || item->major > best->major))
            best = item;
    }
    if (best) {
        *found = *best;
        best->folder = NULL;
    }
    for (size_t i = 0; i < list.count; i++)
        free(list.items[i].folder);
    free(list.items);
    return best != NULL;
}

bool programs_copy_bundle(const char *folder, struct error *error) {
    static const char *const parts[] = {PROGRAMS_IN_BUNDLE, "lib/tunefleet"};
    char *prefix = paths_helper("../..");
    bool ok = true;
    for (size_t i = 0; ok && i < ARRAY_LENGTH(parts); i++) {
        char *from = xasprintf("%s/%s/.", prefix, parts[i]);
        char *to = xasprintf("%s/%s", folder, parts[i]), *output = NULL;
        const char *argv[] = {"cp", "-RP", "--preserve=mode", from, to, NULL};
        ok = folder_create(to, 0755, error) &&
             process_run(&(struct process_options){.argv = argv}, COPY_SECONDS, &output, error);
        free(output);
        free(to);
        free(from);
    }
    free(prefix);
    return ok || error_prefix(error, "PostgreSQL's user cannot reach the bundle, and copying it "
                                     "failed; unpack it in a place such as /opt");
}
