#include "cli/command.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/table.h"
#include "proto/keys.h"

static const struct option_spec keygen_options[] = {
    {"keys", OPTION_TEXT, "DIR", "the coordinator's keys folder", "tunefleet-keys",
     .from_environment = true},
    {"worker", OPTION_TEXT, "NAME", "make NAME.key, which may join as a worker", .repeats = true},
    {"operator", OPTION_TEXT, "NAME", "make NAME.key, which may run commands", .repeats = true},
    {"revoke", OPTION_TEXT, "NAME", "shut a key out; a running coordinator obeys within a second",
     .repeats = true},
    {0},
};

static bool issue(const char *folder, const char *name, const char *role, struct error *error) {
    if (!keys_issue(folder, name, role, error))
        return false;
    log_info("Wrote %s/%s.key: copy it to each %s, and give it as --key.", folder, name, role);
    return true;
}

static bool issue_all(const struct options *options, const char *role, struct error *error) {
    for (size_t i = 0; i < options_count(options, role); i++) {
        if (!issue(options_text(options, "keys"), options_at(options, role, i), role, error))
            return false;
    }
    return true;
}

static void list_keys(const char *folder, bool as_json) {
    json_t *allowed = keys_read_allowed(folder), *rows = json_array(), *row;
    const char *key;
    json_object_foreach (allowed, key, row) {
        json_object_set_new(row, "public_key", json_string(key));
        json_array_append(rows, row);
    }
    if (as_json) {
        json_print(rows);
    } else {
        struct table *table = table_new("allowed key|role");
        json_object_foreach (allowed, key, row) {
            table_cell(table, "%s", json_get_string(row, "name", ""));
            table_cell(table, "%s", json_get_string(row, "role", ""));
        }
        table_finish(table, stdout);
    }
    json_decref(rows);
    json_decref(allowed);
}

static bool run(const struct options *options, struct error *error) {
    const char *folder = options_text(options, "keys");
    for (size_t i = 0; i < options_count(options, "revoke"); i++) {
        if (!keys_revoke(folder, options_at(options, "revoke", i), error))
            return false;
    }
    bool created;
    if (!keys_prepare(folder, &created, error) || !issue_all(options, "worker", error) ||
        !issue_all(options, "operator", error))
        return false;
    if (created && !options_given(options, "worker") && !options_given(options, "operator") &&
        !(issue(folder, "worker", "worker", error) && issue(folder, "operator", "operator", error)))
        return false;
    if (created)
        log_info("Start the coordinator with --keys %s.", folder);
    list_keys(folder, options_given(options, "json"));
    return true;
}

const struct command command_keygen = {
    .name = "keygen",
    .section = SECTION_CLUSTER,
    .place = 1,
    .common = {.obeyed = "json", .without_effect = SESSION_FLAGS "|device|channel"},
    .summary = "make, list and revoke a cluster's keys",
    .example = "keygen --keys /etc/tunefleet/keys --worker rack2",
    .tables = {keygen_options},
    .run = run,
};
