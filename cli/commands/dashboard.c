#include "coordinator/dashboard/dashboard.h"
#include "cli/command.h"
#include "cli/session.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "common/process.h"
#include "db/dashboard/reader.h"
#include "db/embedded.h"

#include <stdlib.h>

static const double SIGNAL_POLL_SECONDS = 0.2;

static const struct option_spec dashboard_options[] = {
    {"listen", OPTION_TEXT, "HOST:PORT", "where to serve; an address beyond loopback needs a token",
     "127.0.0.1:8080", .from_environment = true},
    {"token", OPTION_TEXT, "SECRET",
     "what visitors must give as the password; prefer the variable, which `ps` does not show",
     .from_environment = true},
    {"allow-hosts", OPTION_TEXT, "NAME,NAME",
     "host names that visitors may use besides loopback's, such as a proxy's",
     .from_environment = true},
    {0},
};

static bool serve(const struct options *options, struct dashboard *dashboard, const char *database,
                  struct error *error) {
    if (!dashboard_start(dashboard, database, error))
        return false;
    if (options_given(options, "json")) {
        json_t *result = json_pack("{ss}", "url", dashboard_url(dashboard));
        json_print(result);
        json_decref(result);
    } else {
        printf("The dashboard is at %s\n", dashboard_url(dashboard));
    }
    fflush(stdout);
    log_set_daemon("dashboard");
    while (!stop_signals_seen())
        clock_sleep(SIGNAL_POLL_SECONDS);
    return true;
}

static bool run(const struct options *options, struct error *error) {
    const char *database = options_text(options, "db");
    if (!database && options_given(options, "coordinator") && !options_given(options, "state"))
        return error_set(error, ERROR_INPUT,
                         "the dashboard reads the database itself: give the coordinator's --db");
    struct dashboard *dashboard =
        dashboard_new(&(struct dashboard_settings){options_text(options, "listen"),
                                                   options_text(options, "token"),
                                                   options_text(options, "allow-hosts")},
                      error);
    if (!dashboard)
        return false;
    stop_signals_catch();
    struct embedded *embedded = NULL;
    char *reader = NULL;
    if (!database) {
        char *state = session_state_folder(options);
        embedded = embedded_acquire(state, error);
        database = reader = embedded ? db_reader_create(embedded_uri(embedded), error) : NULL;
        free(state);
    }
    bool ok = database && serve(options, dashboard, database, error);
    dashboard_free(dashboard);
    embedded_release(embedded);
    free(reader);
    return ok;
}

const struct command command_dashboard = {
    .name = "dashboard",
    .section = SECTION_DAEMONS,
    .summary = "serve the history of tuning as web pages, a JSON API and metrics",
    .example = "dashboard --listen 127.0.0.1:8080",
    .tables = {dashboard_options},
    .run = run,
};
