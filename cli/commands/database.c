/* Reaches the embedded PostgreSQL with its own clients, backs it up, restores and upgrades it. */
#include "cli/command.h"
#include "cli/session.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "db/embedded.h"

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct option_spec database_options[] = {
    {"backup", OPTION_TEXT, "FILE",
     "write all data to this file, which is replaced only by a whole backup"},
    {"restore", OPTION_TEXT, "FILE", "give a new --state the data of a backup"},
    {"upgrade", OPTION_FLAG, NULL, "move the data to the newest PostgreSQL on this host"},
    {0},
};

static bool upgrade(const struct options *options, const char *state, struct error *error) {
    int from, to;
    if (!embedded_upgrade(state, &from, &to, error))
        return false;
    if (options_given(options, "json")) {
        json_t *result = json_pack("{si si}", "from", from, "to", to);
        json_print(result);
        json_decref(result);
    } else if (from == to) {
        printf("The data is in PostgreSQL %d, the newest here.\n", to);
    } else {
        printf("Moved from PostgreSQL %d to %d. The old copy, %s/postgresql/%d, can be removed.\n",
               from, to, state, from);
    }
    return true;
}

static bool copy(const struct options *options, const char *state, struct error *error) {
    bool backup = options_given(options, "backup");
    const char *file = options_text(options, backup ? "backup" : "restore");
    if (!(backup ? embedded_backup : embedded_restore)(state, file, error))
        return false;
    if (options_given(options, "json")) {
        json_t *result = json_pack("{so so}", "state", json_text(state), "file", json_text(file));
        json_print(result);
        json_decref(result);
    } else {
        printf(backup ? "Backed up %s to %s.\n" : "Restored %s from %s.\n", state, file);
    }
    return true;
}

static void point_clients_at(const struct embedded *embedded) {
    char *host = xasprintf("%s/db", embedded_socket_folder(embedded));
    setenv("PGHOST", host, 1);
    setenv("PGPORT", "5432", 1);
    setenv("PGUSER", "tunefleet", 1);
    setenv("PGDATABASE", "postgres", 1);
    unsetenv("PGHOSTADDR");
    unsetenv("PGSERVICE");
    free(host);
    /* A bundle's clients are in no PATH, and the host's pg_dump may be older than the server. */
    char *programs = embedded_programs_folder(embedded);
    const char *rest = getenv("PATH");
    char *path = programs ? xasprintf("%s:%s", programs, rest ? rest : "/usr/bin:/bin") : NULL;
    if (path)
        setenv("PATH", path, 1);
    free(path);
    free(programs);
}

/* The program shares our terminal and process group, so Ctrl-C is its to handle. */
static bool run_program(const struct options *options, struct error *error) {
    size_t count = options_count(options, NULL);
    const char **argv = xcalloc(count + 1, sizeof *argv);
    for (size_t i = 0; i < count; i++)
        argv[i] = options_at(options, NULL, i);
    stop_signals_catch();
    pid_t child;
    int status = 0;
    errno = posix_spawnp(&child, argv[0], NULL, NULL, (char *const *)argv, environ);
    bool ok = errno == 0 || error_errno(error, ERROR_INPUT, "cannot run %s", argv[0]);
    while (ok && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (status != 0)
        ok = error_set(error, ERROR_FAILED, "%s failed", argv[0]);
    free(argv);
    return ok;
}

static bool run(const struct options *options, struct error *error) {
    bool copies = options_given(options, "backup") || options_given(options, "restore");
    if (options_given(options, "backup") + options_given(options, "restore") +
            options_given(options, "upgrade") + (options_count(options, NULL) > 0) !=
        1)
        return error_set(error, ERROR_INPUT,
                         "give one of a program (tunefleet database -- psql), --backup, --restore "
                         "and --upgrade");
    char *state = session_state_folder(options);
    bool ok;
    if (options_given(options, "upgrade")) {
        ok = upgrade(options, state, error);
    } else if (copies) {
        ok = copy(options, state, error);
    } else {
        struct embedded *embedded = embedded_acquire(state, error);
        if (embedded)
            point_clients_at(embedded);
        ok = embedded && run_program(options, error);
        embedded_release(embedded);
    }
    free(state);
    return ok;
}

const struct command command_database = {
    .name = "database",
    .section = SECTION_UPKEEP,
    .place = 1,
    .common = {.obeyed = "state|json",
               .without_effect = "key|device|channel",
               .refused = "db|coordinator",
               .reason = "this command is for the embedded database, so give --state"},
    .summary = "back up, restore or upgrade the embedded PostgreSQL, or run psql on it",
    .arguments = "[-- PROGRAM [ARGUMENT...]]",
    .max_arguments = SIZE_MAX,
    .example = "database --backup backup.sql",
    .tables = {database_options},
    .run = run,
};
