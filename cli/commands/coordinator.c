#include "cli/command.h"
#include "cli/session.h"
#include "common/base/log.h"
#include "common/base/process.h"
#include "coordinator/server/server.h"
#include "proto/transport.h"

static const struct option_spec coordinator_options[] = {
    {"listen", OPTION_TEXT, "ENDPOINT", "where workers and operators connect",
     "tcp://127.0.0.1:7070", .from_environment = true},
    {"keys", OPTION_TEXT, "DIR", "folder of keys from `keygen`; needed beyond loopback",
     .from_environment = true},
    {"lease-seconds", OPTION_REAL, "SECONDS", "a worker that is silent this long loses its tasks",
     "20", .min = 2, .max = 3600, .from_environment = true},
    {0},
};

static bool run(const struct options *options, struct error *error) {
    struct server_settings settings = {.endpoint = options_text(options, "listen"),
                                       .keys_folder = options_text(options, "keys"),
                                       .lease_seconds = options_real(options, "lease-seconds")};
    if (!listener_check(settings.endpoint, settings.keys_folder, error))
        return false;
    log_set_daemon("coordinator");
    stop_signals_catch();
    struct session *session = session_open_database(options, error);
    /* A database of its own that is down at the start is an outage like any other. */
    if (!session && !(options_given(options, "db") && error->kind == ERROR_UNAVAILABLE))
        return false;
    /* Only an embedded server needs holding. Elsewhere an idle session only uses up a pool. */
    if (options_given(options, "db")) {
        session_close(session);
        session = NULL;
    }
    settings.database = session ? session_database(session) : options_text(options, "db");
    bool ok = server_run(&settings, error);
    session_close(session);
    return ok;
}

const struct command command_coordinator = {
    .name = "coordinator",
    .section = SECTION_CLUSTER,
    .place = 2,
    .common = {.obeyed = "state|db", .without_effect = "coordinator|key|device|channel|json"},
    .summary = "schedule campaigns over the workers that connect",
    .example = "coordinator --listen 'tcp://*:7070' --keys /etc/tunefleet/keys",
    .tables = {coordinator_options},
    .run = run,
};
