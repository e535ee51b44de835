#include "cli/campaign/campaign.h"

#include "cli/campaign/detach.h"
#include "cli/campaign/local_fleet.h"
#include "cli/campaign/progress.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <ctype.h>
#include <glib.h>

static const double LOCAL_POLL_SECONDS = 0.1, CLUSTER_POLL_SECONDS = 0.5;
/* Nobody restarts an embedded database, so waiting for one has an end. */
static const double LOCAL_OUTAGE_SECONDS = 30;
/* Long enough for a runner to open from a cold disk. A card that is in use can take longer. */
static const double DETACH_PATIENCE_SECONDS = 30;

const struct option_spec campaign_options[] = {
    {"budget", OPTION_INT, "BINARIES",
     "most binaries that the search compiles for each kernel (default: it chooses)", .min = 1,
     .max = 1000000},
    {"time-limit", OPTION_REAL, "SECONDS", "finish by then, and publish what is validated",
     .min = 1, .max = 1e7},
    {"seed", OPTION_INT, "N", "seed of the search and of the inputs", "0", .max = INT32_MAX},
    {"search", OPTION_TEXT, "METHOD", "how configs are chosen", "model", "model|random|exhaustive"},
    {"priority", OPTION_INT, "N", "share of a cluster, relative to other campaigns", "1", .min = 1,
     .max = 100},
    {"pool", OPTION_TEXT, "NAME", "with --coordinator: use the workers started with this --pool",
     .from_environment = true},
    {"name", OPTION_TEXT, "TEXT", "what `status` and the dashboard call the campaign"},
    {"detach", OPTION_FLAG, NULL, "leave the campaign running, and return"},
    {"devices", OPTION_TEXT, "LIST",
     "without --coordinator: the cards to use, by index, UUID or backend",
     .from_environment = true},
    {"compile-slots", OPTION_INT, "N",
     "without --coordinator: parallel compiles (default: one a core)", .min = 1, .max = 1024,
     .from_environment = true},
    {0},
};

bool campaign_argument(const struct options *options, int64_t *id, struct error *error) {
    const char *number = options_at(options, NULL, 0);
    return (text_to_int(number, id) && *id > 0) ||
           error_set(error, ERROR_INPUT,
                     "\"%s\" is no campaign's number; `tunefleet status` lists them", number);
}

/* As a part of a model's name, "0" would match every B70 and H100. */
static bool is_card_choice(const char *device) {
    return (isdigit((unsigned char)device[0]) && (!device[1] || device[1] == ',')) ||
           text_starts_with(device, "cuda") || text_starts_with(device, "xpu");
}

bool campaign_begin(struct campaign_run *run, const struct options *options, struct error *error) {
    *run = (struct campaign_run){.options = options, .started_at = clock_now()};
    bool local = !options_given(options, "coordinator");
    for (const struct option_spec *spec = campaign_options; spec->name; spec++) {
        if (text_is_choice(spec->name, local ? "pool" : "devices|compile-slots") &&
            options_typed(options, spec->name))
            log_warning("--%s is ignored %s --coordinator", spec->name, local ? "without" : "with");
    }
    const char *device = options_text(options, "device");
    if (device && is_card_choice(device))
        return error_set(error, ERROR_INPUT,
                         "--device takes a model of card, such as b70; --devices chooses cards by "
                         "index or backend");
    return !local || !options_given(options, "detach") || (run->detached = detach_begin(error));
}

static bool start_worker(struct campaign_run *run, const json_t *request, struct error *error) {
    json_t *built_in = json_array(), *job;
    size_t index;
    json_array_foreach (json_object_get(request, "jobs"), index, job) {
        if (json_get_bool(job, "built_in"))
            json_array_append(built_in, json_object_get(job, "kernel"));
    }
    /* Whoever names a kernel's folder, or rechecks their own state, means its code to run. */
    bool allow_code =
        json_array_size(built_in) < json_array_size(json_object_get(request, "jobs")) ||
        (!json_object_get(request, "jobs") && !options_given(run->options, "db"));
    run->fleet = local_fleet_start(run->options, built_in, allow_code, error);
    json_decref(built_in);
    return run->fleet;
}

static bool submit(struct campaign_run *run, json_t *request, struct error *error) {
    const struct options *options = run->options;
    const char *pool = run->fleet ? local_fleet_pool(run->fleet) : options_text(options, "pool");
    json_object_update_new(
        request, json_pack("{sI sI sI sf ss sb}", "seed", (json_int_t)options_int(options, "seed"),
                           "budget", (json_int_t)options_int(options, "budget"), "priority",
                           (json_int_t)options_int(options, "priority"), "time_limit",
                           options_real(options, "time-limit"), "strategy",
                           options_text(options, "search"), "followed", run->fleet != NULL));
    if (pool)
        json_object_set_new(request, "pool", json_text(pool));
    if (options_given(options, "name"))
        json_object_set_new(request, "name", json_text(options_text(options, "name")));

    json_t *answer = session_call(run->session, "submit", json_incref(request), error);
    run->id = json_get_int(answer, "campaign", 0);
    run->resumed = json_get_bool(answer, "resumed");
    if (run->resumed)
        log_info("Resuming campaign %lld.", (long long)run->id);
    json_decref(answer);
    return answer;
}

/* Best effort: a local campaign that nobody follows pauses by itself. */
static void end_campaign(struct campaign_run *run, const char *operation) {
    struct error ignored;
    json_decref(session_call(run->session, operation,
                             json_pack("{sI}", "campaign", (json_int_t)run->id), &ignored));
}

static bool fetch_status(struct campaign_run *run, struct error *error) {
    json_t *arguments =
        json_pack("{sIsb}", "campaign", (json_int_t)run->id, "follow", run->fleet != NULL);
    json_t *answer = session_call(run->session, "status", arguments, error);
    json_t *status = json_incref(json_array_get(answer, 0));
    /* A standby that lacked the campaign may since have given its number to another. */
    if (run->status &&
        (answer ? !json_agree(status, run->status, "created_at") : error->kind == ERROR_INPUT)) {
        error_set(error, ERROR_FAILED,
                  "the database has lost campaign %lld, as after a failover to a standby that "
                  "lagged; run its command again",
                  (long long)run->id);
        json_decref(status);
        status = NULL;
    } else if (status) {
        json_decref(run->status);
        run->status = status;
    } else if (answer) {
        error_set(error, ERROR_INPUT, "there is no campaign %lld", (long long)run->id);
    }
    json_decref(answer);
    return status;
}

/* Rides out an outage, which is reported once. */
static bool poll_status(struct campaign_run *run, double *silent_since, struct error *error) {
    if (fetch_status(run, error)) {
        *silent_since = 0;
        return true;
    }
    if (error->kind != ERROR_UNAVAILABLE || !run->status)
        return false;
    if (*silent_since == 0 && !stop_signals_seen()) {
        *silent_since = clock_now();
        log_warning("%s (still trying)", error->message);
    }
    clock_sleep(1);
    return !run->fleet || options_given(run->options, "db") ||
           clock_now() < *silent_since + LOCAL_OUTAGE_SECONDS ||
           error_prefix(error, "the same command resumes, once the database can run");
}

static bool may_go_on(struct campaign_run *run, struct error *error) {
    const json_t *figures = json_object_get(run->status, "progress");
    if (stop_signals_seen() && run->fleet)
        return error_set(error, ERROR_FAILED, "interrupted; the same command resumes");
    if (stop_signals_seen())
        return error_set(error, ERROR_FAILED,
                         "interrupted, but the campaign goes on; `tunefleet cancel %lld` ends it",
                         (long long)run->id);
    if (text_equal(json_get_string(run->status, "state", ""), "paused"))
        return error_set(error, ERROR_FAILED, "campaign %lld is paused; its command resumes it",
                         (long long)run->id);
    /* In a cluster, a worker that can serve it may yet join. */
    if ((run->fleet || run->impatient) && json_get_bool(figures, "refused"))
        return error_set(error, ERROR_INPUT, "%s",
                         json_get_string(figures, "blocked", "no card can run this"));
    return !run->fleet || local_fleet_supervise(run->fleet, error);
}

static bool awaits_card(const struct campaign_run *run) {
    return text_equal(json_get_string(json_object_get(run->status, "progress"), "phase", "waiting"),
                      "waiting");
}

static bool follow(struct campaign_run *run, bool only_its_start, struct error *error) {
    struct progress progress = {
        .quiet = text_is_choice(options_text(run->options, "log-level"), "warning|error")};
    double silent_since = 0, start = clock_now();
    bool ok;
    while ((ok = poll_status(run, &silent_since, error))) {
        if (!text_is_choice(json_get_string(run->status, "state", ""), "running|paused"))
            break;
        if (!(ok = may_go_on(run, error)))
            break;
        if (only_its_start && (!awaits_card(run) || clock_now() > start + DETACH_PATIENCE_SECONDS))
            break;
        progress_show(&progress, run->status);
        clock_sleep(run->fleet ? LOCAL_POLL_SECONDS : CLUSTER_POLL_SECONDS);
    }
    progress_end(&progress);
    return ok;
}

bool campaign_follow(struct campaign_run *run, struct error *error) {
    return follow(run, false, error);
}

static bool start_coordinator(struct campaign_run *run, struct error *error) {
    return local_fleet_add_coordinator(run->fleet, session_database(run->session), error);
}

/* The user waits until a card has taken the work, so that a refusal reaches the terminal. */
static bool start_in_background(struct campaign_run *run, const json_t *request,
                                struct error *error) {
    log_info("Checking that a card can run it.");
    /* The first worker holds the terminal's stderr; its successor writes to the log. */
    local_fleet_stop(run->fleet);
    run->fleet = NULL;
    return detach_open_log(run->detached, run->options, run->id, error) &&
           start_worker(run, request, error) && start_coordinator(run, error) &&
           follow(run, true, error) && detach_finish(run->detached, run->options, run->id, error);
}

static bool run_here(struct campaign_run *run, json_t *request, struct error *error) {
    bool ok = start_worker(run, request, error) &&
              (run->session = session_open(run->options, error)) && submit(run, request, error) &&
              (run->detached ? start_in_background(run, request, error)
                             : start_coordinator(run, error)) &&
              campaign_follow(run, error);
    /* What was refused at its start would stay in `status` for ever, with nothing to resume. */
    if (!ok && run->id)
        end_campaign(run, error->kind == ERROR_INPUT && !run->resumed && awaits_card(run)
                              ? "cancel"
                              : "pause");
    local_fleet_stop(run->fleet);
    run->fleet = NULL;
    return ok;
}

bool campaign_execute(struct campaign_run *run, json_t *request, struct error *error) {
    stop_signals_catch();
    if (!options_given(run->options, "coordinator"))
        return run_here(run, request, error);
    if (!(run->session = session_open(run->options, error)) || !submit(run, request, error))
        return false;
    if (options_given(run->options, "detach")) {
        detach_announce(run->options, run->id, NULL);
        return true;
    }
    bool ok = campaign_follow(run, error);
    if (!ok && run->impatient && error->kind == ERROR_INPUT)
        end_campaign(run, "cancel");
    return ok;
}

void campaign_forget(struct campaign_run *run) {
    g_clear_pointer(&run->session, session_close);
    g_clear_pointer(&run->status, json_decref);
    run->id = 0;
    run->started_at = clock_now();
}

bool campaign_check_complete(const json_t *status, struct error *error) {
    const char *state = json_get_string(status, "state", "");
    const char *message = json_get_string(status, "message", "");
    return text_equal(state, "done") || error_set(error, ERROR_FAILED, "campaign %lld %s%s%s",
                                                  (long long)json_get_int(status, "campaign", 0),
                                                  text_equal(state, "partial")     ? "is incomplete"
                                                  : text_equal(state, "cancelled") ? "was cancelled"
                                                                                   : "failed",
                                                  *message ? ": " : "", message);
}

void campaign_end(struct campaign_run *run) {
    detach_free(run->detached);
    session_close(run->session);
    json_decref(run->status);
}
