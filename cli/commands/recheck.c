#include "cli/campaign/campaign.h"
#include "cli/campaign/outcome.h"
#include "cli/command.h"
#include "cli/targets/targets.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/text.h"

#include <glib.h>

static const struct option_spec recheck_options[] = {
    {"release", OPTION_INT, "N", "the release to check (default: the current one)", .min = 1,
     .max = INT32_MAX},
    {"dry-run", OPTION_FLAG, NULL, "publish nothing"},
    {"fail-on", OPTION_TEXT, "LIST",
     "exit 1 if an entry is `slower` or `wrong`, as in slower,wrong"},
    {"threshold", OPTION_REAL, "PERCENT", "how much slower an entry may be (default: 3)",
     .min = 0.1, .max = 10000},
    {"since", OPTION_INT, "N", "compare with the best release from N on (default: of all)",
     .min = 1, .max = INT32_MAX},
    {"environment", OPTION_TEXT, "NAME",
     "check only on this host, driver version or TOOL=VERSION (default: in each environment)"},
    {0},
};

struct gate {
    bool slower, wrong;
};

static bool read_gate(const struct options *options, struct gate *gate, struct error *error) {
    if (!options_given(options, "fail-on"))
        return true;
    if (options_given(options, "detach"))
        return error_set(error, ERROR_INPUT,
                         "--fail-on waits for the result, so leave out --detach");
    g_auto(GStrv) words = g_strsplit(options_text(options, "fail-on"), ",", -1);
    bool known = *words;
    for (char **word = words; *word; word++) {
        known &= text_is_choice(g_strstrip(*word), "slower|wrong|invalid");
        *(text_equal(*word, "slower") ? &gate->slower : &gate->wrong) = true;
    }
    return known ||
           error_set(error, ERROR_INPUT, "--fail-on takes slower, wrong or both, not \"%s\"",
                     options_text(options, "fail-on"));
}

/* Adds the problems of the target flags, if there are any. */
static bool narrow(const struct options *options, json_t *request, struct error *error) {
    if (!targets_given(options) && !options_given(options, "kernel"))
        return !options_given(options, "batch-sizes") ||
               error_set(error, ERROR_INPUT, "--batch-sizes needs --model or a shape");
    json_t *targets = targets_with_choices(options, NULL, error);
    if (!targets)
        return false;
    json_object_set_new(request, "problems",
                        targets_problems(targets, options_given(options, "batch-sizes")));
    json_object_set(request, "models", json_object_get(targets, "models"));
    json_decref(targets);
    return true;
}

static json_t *request_of(const struct options *options, struct error *error) {
    json_t *request = json_pack("{ss ss sI sI sf sb}", "mode", "recheck", "name", "recheck",
                                "release", (json_int_t)options_int(options, "release"), "since",
                                (json_int_t)options_int(options, "since"), "threshold",
                                options_real(options, "threshold") / 100, "dry_run",
                                options_given(options, "dry-run"));
    if (options_given(options, "environment"))
        json_object_set_new(request, "environment",
                            json_text(options_text(options, "environment")));
    /* Nobody would start the next campaign of one that is left running. */
    if (!options_given(options, "detach"))
        json_object_set_new(request, "after", json_array());
    if (!narrow(options, request, error))
        g_clear_pointer(&request, json_decref);
    return request;
}

/* An older coordinator would take a dry run for a real one. */
static bool check_coordinator(const struct options *options, const json_t *request,
                              struct error *error) {
    bool usual = !options_given(options, "dry-run") && !options_given(options, "threshold") &&
                 !options_given(options, "since") && !options_given(options, "environment") &&
                 !json_object_get(request, "problems");
    if (usual || !options_given(options, "coordinator"))
        return true;
    json_t *answer = session_ask(options, "knows_gates", NULL, error);
    json_decref(answer);
    return answer || (error->kind == ERROR_INPUT
                          ? error_prefix(error, "the coordinator may be too old for these flags")
                          : false);
}

/* One campaign for each environment. Adds their statuses, each with the "seconds" that it took. */
static bool check_each(struct campaign_run *campaign, json_t *request, json_t *statuses,
                       struct error *error) {
    while (campaign_execute(campaign, request, error)) {
        json_t *status = campaign->status;
        if (!status)
            return true;
        json_object_set_new(status, "seconds", json_real(clock_now() - campaign->started_at));
        json_array_append(statuses, status);
        if (!json_get_bool(json_object_get(status, "progress"), "more_environments") ||
            text_equal(json_get_string(status, "state", ""), "cancelled"))
            return true;
        json_array_append_new(json_object_get(request, "after"), json_integer(campaign->id));
        campaign_forget(campaign);
    }
    return false;
}

/* Returns the status of the campaign that speaks for the command, which `statuses` holds. */
static json_t *publish_newest(struct campaign_run *campaign, json_t *statuses,
                              struct error *error) {
    if (json_array_size(statuses) == 1 || options_given(campaign->options, "dry-run") ||
        text_equal(json_get_string(campaign->status, "state", ""), "cancelled"))
        return json_array_get(statuses, 0);
    json_t *published =
        session_call(campaign->session, "publish_recheck",
                     json_pack("{sI}", "campaign", (json_int_t)campaign->id), error);
    json_t *status, *found = NULL;
    size_t i;
    json_array_foreach (statuses, i, status)
        if (published && json_agree(status, published, "campaign"))
            json_object_update(found = status, published);
    json_decref(published);
    return found;
}

static void print(const json_t *statuses, const json_t *chief, const struct options *options) {
    if (options_given(options, "json")) {
        json_t *output = json_copy((json_t *)chief);
        json_object_set(output, "environments", (json_t *)statuses);
        json_print(output);
        json_decref(output);
        return;
    }
    for (size_t i = 0; i < json_array_size(statuses); i++) {
        const json_t *status = json_array_get(statuses, i);
        printf("%s", i ? "\n" : "");
        outcome_print(status, options, json_get_real(status, "seconds", 0));
    }
    if (options_given(options, "dry-run"))
        puts("This was a dry run, so nothing was published.");
    else if (json_array_size(statuses) > 1)
        printf("Only the newest of these %zu environments publishes: that of campaign %lld.\n",
               json_array_size(statuses), (long long)json_get_int(chief, "campaign", 0));
}

static bool judge(const json_t *statuses, struct gate gate, struct error *error) {
    size_t slower = 0, wrong = 0, i, k;
    json_t *status, *cell;
    json_array_foreach (statuses, i, status) {
        json_array_foreach (json_object_get(json_object_get(status, "progress"), "recheck"), k,
                            cell) {
            slower += text_equal(json_get_string(cell, "verdict", ""), "slower");
            wrong += text_equal(json_get_string(cell, "verdict", ""), "invalid");
        }
    }
    if ((gate.slower && slower) || (gate.wrong && wrong))
        return error_set(error, ERROR_FAILED, "the gate failed: %zu slower, %zu wrong", slower,
                         wrong);
    json_array_foreach (statuses, i, status)
        if (!campaign_check_complete(status, error))
            return false;
    return true;
}

static bool run(const struct options *options, struct error *error) {
    struct campaign_run campaign;
    struct gate gate = {0};
    if (!read_gate(options, &gate, error) || !campaign_begin(&campaign, options, error))
        return false;
    campaign.impatient = options_given(options, "environment") || options_given(options, "fail-on");
    json_t *request = request_of(options, error), *statuses = json_array();
    bool ok = request && check_coordinator(options, request, error) &&
              check_each(&campaign, request, statuses, error);
    if (ok && campaign.status) {
        const json_t *chief = publish_newest(&campaign, statuses, error);
        if (chief)
            print(statuses, chief, options);
        ok = chief && judge(statuses, gate, error);
    }
    json_decref(statuses);
    json_decref(request);
    campaign_end(&campaign);
    return ok;
}

const struct command command_recheck = {
    .name = "recheck",
    .section = SECTION_UPGRADES,
    .place = 1,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "after an upgrade: validate and time a release again, and retune what got worse",
    .example = "recheck --dry-run --fail-on slower,wrong",
    .tables = {recheck_options, target_options, campaign_options, outcome_options},
    .run = run,
};
