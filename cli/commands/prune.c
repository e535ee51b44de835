#include "cli/command.h"
#include "cli/session.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/process.h"
#include "common/base/text.h"

static const struct option_spec prune_options[] = {
    {"older-than", OPTION_REAL, "DAYS", "the age from which trials may go", .min = 0, .max = 1e5},
    {"dry-run", OPTION_FLAG, NULL, "delete nothing, and give the size"},
    {0},
};

/* Between two slices, for a coordinator to catch up with its workers. */
static const double PAUSE_SECONDS = 0.05;

struct total {
    json_int_t trials, bytes;
};

static bool prune_all(struct session *session, const struct options *options, struct total *total,
                      struct error *error) {
    json_int_t cell = 0;
    do {
        if (stop_signals_seen())
            return error_set(error, ERROR_FAILED, "interrupted; the same command does the rest");
        json_t *answer = session_call(session, "prune",
                                      json_pack("{sf sI sb}", "days",
                                                options_real(options, "older-than"), "after_cell",
                                                cell, "dry_run", options_given(options, "dry-run")),
                                      error);
        if (!answer)
            return false;
        total->trials += json_get_int(answer, "trials", 0);
        total->bytes += json_get_int(answer, "bytes", 0);
        cell = json_get_int(answer, "last_cell", 0);
        json_decref(answer);
        if (cell && options_given(options, "coordinator"))
            clock_sleep(PAUSE_SECONDS);
    } while (cell);
    /* It would hold up a coordinator, whose database runs long enough to vacuum by itself. */
    if (!total->trials || options_given(options, "dry-run") ||
        options_given(options, "coordinator"))
        return true;
    json_t *answer = session_call(session, "vacuum", NULL, error);
    json_decref(answer);
    return answer;
}

static bool run(const struct options *options, struct error *error) {
    if (!options_given(options, "older-than"))
        return error_set(error, ERROR_INPUT, "say from what age trials may go: --older-than DAYS");
    stop_signals_catch();
    struct total total = {0};
    struct session *session = session_open(options, error);
    bool ok = session && prune_all(session, options, &total, error);
    bool dry_run = options_given(options, "dry-run");
    session_close(session);
    if (ok && options_given(options, "json")) {
        json_t *output = json_pack("{sI sI sb}", "trials", total.trials, "bytes", total.bytes,
                                   "dry_run", dry_run);
        json_print(output);
        json_decref(output);
    } else if (ok) {
        printf("%s %lld trial%s, %.1f MB without their indexes.\n",
               dry_run ? "It would delete" : "Deleted", (long long)total.trials,
               text_plural((uint64_t)total.trials), (double)total.bytes / 1e6);
    }
    return ok;
}

const struct command command_prune = {
    .name = "prune",
    .section = SECTION_UPKEEP,
    .place = 2,
    .common = {.obeyed = SESSION_FLAGS "|json",
               .refused = "device|channel",
               .reason = "it prunes the whole database"},
    .summary = "delete old trials that nothing rests on, also while a cluster runs",
    .example = "prune --older-than 90 --dry-run",
    .tables = {prune_options},
    .run = run,
};
