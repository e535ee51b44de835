#include "coordinator/dashboard/dashboard.h"
#include "cli/command.h"
#include "cli/session.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/process.h"
#include "db/dashboard/reader.h"
#include "db/embedded.h"

#include <stdlib.h>

static const double POLL_SECONDS = 0.2, RESTART_SECONDS = 5;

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

/* Starts the embedded server unless it runs, and takes the new hold in place of `*held`. */
static bool serve_embedded(const struct options *options, struct dashboard *dashboard,
                           struct embedded **held, struct error *error) {
    char *state = session_state_folder(options);
    struct embedded *embedded = embedded_acquire(state, error);
    free(state);
    if (!embedded)
        return false;
    embedded_release(*held);
    *held = embedded;
    char *reader = db_reader_create(embedded_uri(embedded), error);
    bool ok = reader && dashboard_serve(dashboard, reader, error);
    free(reader);
    return ok;
}

static void announce(const struct options *options, const char *url) {
    if (options_given(options, "json")) {
        json_t *result = json_pack("{ss}", "url", url);
        json_print(result);
        json_decref(result);
    } else {
        printf("The dashboard is at %s\n", url);
    }
    fflush(stdout);
}

/* Runs until a stop signal, and restarts the embedded server if it dies. */
static void watch(const struct options *options, struct dashboard *dashboard,
                  struct embedded **held) {
    for (double next_try = 0; !stop_signals_seen(); clock_sleep(POLL_SECONDS)) {
        if (!*held || !dashboard_lost_database(dashboard) || clock_now() < next_try)
            continue;
        struct error error;
        if (!serve_embedded(options, dashboard, held, &error))
            log_warning("%s", error.message);
        next_try = clock_now() + RESTART_SECONDS;
    }
}

/* Beside a coordinator's variable, a state without a database cannot be that coordinator's. */
static bool check_state(const struct options *options, struct error *error) {
    char *state = session_state_folder(options);
    bool ok = !options_given(options, "coordinator") || embedded_exists(state) ||
              error_set(error, ERROR_INPUT,
                        "dashboard cannot obey TUNEFLEET_COORDINATOR, and %s has no database: give "
                        "the coordinator's --db or --state",
                        state);
    free(state);
    return ok;
}

static bool run(const struct options *options, struct error *error) {
    const char *database = options_text(options, "db");
    if (!database && !check_state(options, error))
        return false;
    struct dashboard *dashboard =
        dashboard_new(&(struct dashboard_settings){options_text(options, "listen"),
                                                   options_text(options, "token"),
                                                   options_text(options, "allow-hosts")},
                      error);
    if (!dashboard)
        return false;
    stop_signals_catch();
    log_set_daemon("dashboard");
    struct embedded *embedded = NULL;
    bool ok = database ? dashboard_serve(dashboard, database, error)
                       : serve_embedded(options, dashboard, &embedded, error);
    if (ok) {
        announce(options, dashboard_url(dashboard));
        watch(options, dashboard, &embedded);
    }
    dashboard_free(dashboard);
    embedded_release(embedded);
    return ok;
}

const struct command command_dashboard = {
    .name = "dashboard",
    .section = SECTION_RESULTS,
    .place = 1,
    .common =
        {.obeyed = "state|db|json",
         .without_effect = "key|device|channel",
         .refused = "coordinator",
         .reason =
             "the dashboard reads the database itself, so give the coordinator's --db or --state"},
    .summary = "serve the history of tuning as web pages, a JSON API and metrics",
    .example = "dashboard --listen 127.0.0.1:8080",
    .tables = {dashboard_options},
    .run = run,
};
