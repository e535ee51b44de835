#include "worker/doctor/doctor.h"
#include "cli/command.h"
#include "cli/doctor/card_report.h"
#include "cli/scope.h"
#include "cli/session.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "db/db.h"
#include "db/embedded/programs.h"
#include "worker/device/describe.h"
#include "worker/doctor/finding.h"

#include <stdlib.h>

enum {
    RUNNER_SECONDS = 300
};

static const struct option_spec doctor_options[] = {
    {"list", OPTION_FLAG, NULL, "only list the cards that a worker would use"},
    {"report", OPTION_TEXT, "FILE",
     "also tune each kernel briefly on the first card, and write all results to a file for a bug "
     "report"},
    {"devices", OPTION_TEXT, "LIST", "cards to check, as for `worker`", .from_environment = true},
    {"vllm", OPTION_TEXT, "PATH", "vLLM's source or unpacked wheel (default: the installed one)",
     .from_environment = true},
    {"python", OPTION_TEXT, "PATH", "the Python that has torch and Triton (default: python3)",
     .from_environment = true},
    {0},
};

static void list_cards(const struct device *devices, size_t count, bool as_json) {
    if (as_json) {
        json_t *cards = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append_new(cards, device_describe(&devices[i]));
        json_print(cards);
        json_decref(cards);
        return;
    }
    struct table *table = table_new("index|backend|name|uuid|pci|>GiB|driver");
    for (size_t i = 0; i < count; i++) {
        const struct device *device = &devices[i];
        table_cell(table, "%zu", i);
        table_cell(table, "%s", device->backend);
        table_cell(table, "%s%s", device->name, device->simulated ? " (simulated)" : "");
        table_cell(table, "%s", device->uuid);
        table_cell(table, "%s", device->pci_address[0] ? device->pci_address : "-");
        table_cell(table, "%.1f", (double)device->memory_bytes / (1 << 30));
        table_cell(table, "%s", device->driver[0] ? device->driver : "-");
    }
    table_finish(table, stdout);
}

/* A worker's key may not list workers, but the refusal shows that it is known. */
static void check_coordinator(const struct options *options, json_t *findings) {
    struct error why = {0};
    json_t *workers = session_ask(options, "workers", NULL, &why);
    if (workers || why.kind == ERROR_DENIED)
        finding_add(findings, "coordinator", VERDICT_OK, "it answers%s%s", workers ? "" : ": ",
                    workers ? "" : why.message);
    else
        finding_fix(finding_add(findings, "coordinator", VERDICT_FAILED, "%s", why.message),
                    "check --coordinator and --key, and that the coordinator runs");
    json_decref(workers);
}

static void check_given_database(const char *uri, json_t *findings) {
    struct error why;
    struct db *db = db_connect(uri, &why);
    if (db) {
        finding_add(findings, "postgresql", VERDICT_OK, "the database of --db answers");
        db_close(db);
    } else {
        finding_fix(finding_add(findings, "postgresql", VERDICT_FAILED, "%s", why.message),
                    "check --db, and that the server runs and admits this host");
    }
}

static void check_embedded_database(const struct options *options, json_t *findings) {
    struct programs programs;
    if (!programs_find(PROGRAMS_PREFERRED, &programs)) {
        finding_fix(finding_add(findings, "postgresql", VERDICT_WARNING,
                                "none is installed, so this host can only be a worker or client"),
                    "install postgresql, or give --db or --coordinator");
        return;
    }
    struct error why;
    char *state = session_state_folder(options);
    struct session *session = session_open_database(options, &why);
    if (session)
        finding_add(findings, "postgresql", VERDICT_OK, "%d starts in %s", programs.major, state);
    else
        finding_fix(finding_add(findings, "postgresql", VERDICT_FAILED, "%s", why.message),
                    "give --state a folder on a local disk that you can write");
    session_close(session);
    free(state);
    free(programs.folder);
}

static void check_store(const struct options *options, json_t *findings) {
    if (options_text(options, "coordinator"))
        check_coordinator(options, findings);
    else if (options_text(options, "db"))
        check_given_database(options_text(options, "db"), findings);
    else
        check_embedded_database(options, findings);
}

static size_t count_in_report(const json_t *report, enum verdict verdict) {
    size_t count = findings_count(json_object_get(report, "checks"), verdict);
    const json_t *cards = json_object_get(report, "cards");
    for (size_t i = 0; i < json_array_size(cards); i++)
        count += findings_count(json_object_get(json_array_get(cards, i), "checks"), verdict);
    return count;
}

static bool conclude(json_t *report, size_t gpus, bool selected) {
    size_t failures = count_in_report(report, VERDICT_FAILED);
    size_t warnings = count_in_report(report, VERDICT_WARNING);
    struct text summary = {0};
    if (!gpus && !selected)
        text_printf(&summary, "No GPU was found: only native kernels can be tuned, on the CPU. ");
    if (failures)
        text_printf(&summary, "%zu check%s failed", failures, failures == 1 ? "" : "s");
    else
        text_printf(&summary, "No check failed");
    if (warnings)
        text_printf(&summary, ", %zu warning%s", warnings, warnings == 1 ? "" : "s");
    text_printf(&summary, ".");
    json_object_update_new(report, json_pack("{s:i, s:b, s:s}", "gpus", (int)gpus, "ok", !failures,
                                             "summary", summary.data));
    text_free(&summary);
    return !failures;
}

static void print_findings(const json_t *findings) {
    size_t index;
    const json_t *finding;
    json_array_foreach (findings, index, finding) {
        const char *status = json_get_string(finding, "status", "");
        printf("  %-8s %-18s %s\n", text_equal(status, "failed") ? "FAILED" : status,
               json_get_string(finding, "check", ""), json_get_string(finding, "message", ""));
        if (json_get_string(finding, "fix", NULL))
            printf("  %27s fix: %s\n", "", json_get_string(finding, "fix", NULL));
    }
}

static void print_assumptions(const json_t *assumptions) {
    size_t index;
    const json_t *assumption;
    json_array_foreach (assumptions, index, assumption) {
        const json_t *held = json_object_get(assumption, "held");
        printf("%s  %-8s %-31s %s\n", index ? "" : "\nAssumptions\n",
               json_is_null(held)   ? "untested"
               : json_is_true(held) ? "held"
                                    : "FAILED",
               json_get_string(assumption, "name", ""), json_get_string(assumption, "claim", ""));
    }
}

static void print_report(const json_t *report) {
    const json_t *host = json_object_get(report, "host"), *card;
    printf("tunefleet %s on %s, kernel %s\n", TUNEFLEET_VERSION,
           json_get_string(host, "system", "Linux"), json_get_string(host, "kernel", ""));
    print_findings(json_object_get(report, "checks"));
    size_t index;
    json_array_foreach (json_object_get(report, "cards"), index, card) {
        printf("\n%s%s, %s\n", json_get_string(card, "name", ""),
               json_get_bool(card, "simulated") ? " (simulated)" : "",
               json_get_string(card, "uuid", ""));
        print_findings(json_object_get(card, "checks"));
    }
    print_assumptions(json_object_get(report, "assumptions"));
    printf("\n%s\n", json_get_string(report, "summary", ""));
}

/* Before the campaigns, which take minutes. */
static bool check_report_flag(const struct options *options, struct error *error) {
    const char *file = options_text(options, "report");
    if (file && options_given(options, "list"))
        return error_set(error, ERROR_INPUT, "--list checks nothing, so it takes no --report");
    FILE *probe = file ? fopen(file, "ae") : NULL;
    return !file || (probe && fclose(probe) == 0) ||
           error_errno(error, ERROR_INPUT, "--report: cannot write %s", file);
}

static bool examine(const struct options *options, const struct device *devices, size_t count,
                    struct error *error) {
    size_t gpus = 0;
    for (size_t i = 0; i < count; i++)
        gpus += !text_equal(devices[i].backend, "cpu");
    log_info("checking this host and %zu device%s", count, count == 1 ? "" : "s");
    stop_signals_catch();
    struct runner_settings settings = {.python = options_text(options, "python"),
                                       .vllm = options_text(options, "vllm"),
                                       .start_seconds = RUNNER_SECONDS,
                                       .build_seconds = RUNNER_SECONDS};
    json_t *findings = json_array();
    json_t *report = json_pack("{s:s, s:o, s:o}", "tunefleet", TUNEFLEET_VERSION, "host",
                               doctor_describe_host(), "checks", findings);
    check_store(options, findings);
    json_t *cards = doctor_examine(&settings, devices, count, findings, error);
    json_object_set_new(report, "cards", cards);
    bool ok = cards && (!stop_signals_seen() || error_set(error, ERROR_FAILED, "interrupted"));
    bool healthy = ok && conclude(report, gpus, options_given(options, "devices"));
    const char *file = options_text(options, "report");
    ok = ok && (!file || (card_report_extend(report, options, error) &&
                          json_write_file(report, file, error)));
    if (ok) {
        (options_given(options, "json") ? json_print : print_report)(report);
    }
    json_decref(report);
    return ok && healthy;
}

static bool run(const struct options *options, struct error *error) {
    struct device *devices;
    size_t count;
    char *cards = NULL;
    bool found = check_report_flag(options, error) && scope_local_cards(options, &cards, error) &&
                 devices_discover(cards, &devices, &count, error);
    free(cards);
    if (!found)
        return false;
    bool listing = options_given(options, "list");
    if (listing)
        list_cards(devices, count, options_given(options, "json"));
    bool ok = listing || examine(options, devices, count, error);
    free(devices);
    return ok;
}

const struct command command_doctor = {
    .name = "doctor",
    .section = SECTION_BRING_UP,
    .place = 1,
    .common = {.obeyed = SESSION_FLAGS "|device|json", .without_effect = "channel"},
    .summary = "check this host and each card, and say how to fix what fails",
    .example = "doctor --json",
    .tables = {doctor_options},
    .run = run,
};
