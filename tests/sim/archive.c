#include "tests/sim/world.h"

#include "common/base/json.h"
#include "common/base/stats.h"
#include "common/base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

json_t *archive_job(const struct stored_campaign *campaign) {
    return json_array_get(json_object_get(campaign->record, "jobs"), 0);
}

static struct stored_campaign *campaign_of(struct world *world, const json_t *record) {
    return &world->campaigns[json_get_int(record, "campaign", json_get_int(record, "job", 0)) - 1];
}

static struct stored_task *task_of(struct world *world, int64_t id) {
    REQUIRE(world, id >= 1 && (size_t)id <= world->task_count);
    return &world->tasks[id - 1];
}

struct stored_campaign *archive_submit(struct world *world, json_t *request, json_t *job) {
    struct stored_campaign *campaign = ARRAY_APPEND(world->campaigns, world->campaign_count);
    json_int_t id = (json_int_t)world->campaign_count;
    json_object_set_new(job, "job", json_integer(id));
    *campaign = (struct stored_campaign){
        .record = json_pack("{sI si sI so s[o]}", "campaign", id, "resumes", 0, "priority",
                            (json_int_t)json_get_int(request, "priority", 1), "request", request,
                            "jobs", job),
        .entries = json_array(),
        .outcomes = json_object(),
        .state = "running",
        .deadline = world->now + json_get_real(request, "time_limit", INFINITY)};
    world->roster_at = 0;
    return campaign;
}

void archive_resume(struct stored_campaign *campaign) {
    campaign->state = "running";
    json_object_set_new(campaign->record, "resumes",
                        json_integer(json_get_int(campaign->record, "resumes", 0) + 1));
    json_object_del(archive_job(campaign), "pinned");
}

void archive_reset(struct world *world) {
    for (size_t i = 0; i < world->task_count; i++)
        if (world->tasks[i].state == TASK_LEASED)
            world->tasks[i].state = TASK_ENDED;
}

json_t *archive_roster(const struct world *world) {
    json_t *running = json_array();
    for (size_t i = 0; i < world->campaign_count; i++) {
        const struct stored_campaign *campaign = &world->campaigns[i];
        if (isfinite(campaign->deadline))
            json_object_set_new(campaign->record, "seconds_allowed",
                                json_real(campaign->deadline - world->now));
        if (text_equal(campaign->state, "running") && world->now >= campaign->submit_at)
            json_array_append(running, campaign->record);
    }
    return json_pack("{so}", "campaigns", running);
}

static void grant(struct world *world, const json_t *record) {
    REQUIRE(world, (size_t)json_get_int(record, "task", 0) == world->task_count + 1);
    size_t host = strtoul(json_get_string(record, "host", ""), NULL, 10);
    const json_t *bound = json_object_get(archive_job(campaign_of(world, record)), "environment");
    REQUIRE(world, json_get_int(bound, "driver", -1) == world->hosts[host].driver);
    *ARRAY_APPEND(world->tasks, world->task_count) =
        (struct stored_task){json_get_int(record, "job", 0),
                             host,
                             TASK_LEASED,
                             json_get_bool(record, "final"),
                             json_get_bool(record, "calibration"),
                             text_equal(json_get_string(record, "uuid", ""), "0")};
}

static int64_t config_id(struct world *world, json_t *text) {
    size_t index;
    const json_t *known;
    json_array_foreach (world->configs, index, known)
        if (json_equal(known, text))
            return (int64_t)index + 1;
    json_array_append(world->configs, text);
    return (int64_t)json_array_size(world->configs);
}

/* Keeps the trials of one config together, as the core wants them back. */
static void keep_trial(struct world *world, struct stored_campaign *campaign,
                       struct past_trial trial) {
    size_t place = campaign->trial_count;
    for (size_t i = 0; i < campaign->trial_count; i++) {
        bool timed_twice =
            campaign->trials[i].config == trial.config && campaign->trials[i].cell == trial.cell;
        REQUIRE(world, !timed_twice);
        place = campaign->trials[i].config == trial.config ? i + 1 : place;
    }
    ARRAY_APPEND(campaign->trials, campaign->trial_count);
    memmove(&campaign->trials[place + 1], &campaign->trials[place],
            (campaign->trial_count - 1 - place) * sizeof trial);
    campaign->trials[place] = trial;
}

static void end_lease(struct world *world, const struct action *action) {
    struct stored_task *task = task_of(world, json_get_int(action->record, "task", 0));
    struct stored_campaign *campaign = campaign_of(world, action->record);
    REQUIRE(world, task->state == TASK_LEASED);
    task->state = action->envelope ? TASK_DONE : TASK_ENDED;
    if (!action->envelope)
        return;
    const Wire__Result *result = action->envelope->result;
    campaign->card_seconds += result->seconds[0]->value;
    for (size_t i = 0; !task->final && !task->calibration && i < result->n_trials; i++) {
        const struct trial_subject *subject = &action->subjects[i];
        const Wire__Trial *trial = result->trials[i];
        size_t count = trial->n_samples_us;
        keep_trial(world, campaign,
                   (struct past_trial){subject->cell, config_id(world, subject->config),
                                       subject->status, (unsigned)count,
                                       count ? (float)stats_median(trial->samples_us, count) : 0,
                                       (float)trial->compile_seconds});
    }
}

static void keep_outcome(struct world *world, const json_t *record) {
    json_t *outcome = json_deep_copy(record), *decision = json_object_get(outcome, "decision");
    if (json_is_object(decision))
        json_object_set_new(decision, "config",
                            json_loads(json_get_string(decision, "config", ""), 0, NULL));
    char cell[24];
    snprintf(cell, sizeof cell, "%d", (int)json_get_int(record, "cell", 0));
    json_object_set_new(campaign_of(world, record)->outcomes, cell, outcome);
}

static void replace(json_t **place, json_t *value) {
    json_decref(*place);
    *place = json_incref(value);
}

static void store(struct world *world, const struct action *action) {
    json_t *record = action->record;
    if (action->kind == ACTION_LEASE)
        grant(world, record);
    else if (action->kind == ACTION_LEASE_END)
        end_lease(world, action);
    else if (action->kind == ACTION_OUTCOME)
        keep_outcome(world, record);
    else if (action->kind == ACTION_WORKER)
        json_object_set(world->workers, json_get_string(record, "host", ""), record);
    else if (action->kind == ACTION_PROGRESS)
        replace(&campaign_of(world, record)->progress, json_object_get(record, "progress"));
}

static void finish(struct world *world, const json_t *record) {
    static const char *const states[] = {"done", "partial", "failed"};
    struct stored_campaign *campaign = campaign_of(world, record);
    if (!text_is_choice(campaign->state, "running|paused") ||
        !json_equal(json_object_get(record, "resumes"),
                    json_object_get(campaign->record, "resumes")))
        return;
    for (size_t i = 0; i < ARRAY_LENGTH(states); i++)
        if (text_equal(states[i], json_get_string(record, "state", "")))
            campaign->state = states[i];
    campaign->finished_at = world->now;
    replace(&campaign->message, json_object_get(record, "message"));
}

/* What leaves the coordinator, and what it decides, must rest on what is now committed. */
static void check(struct world *world, const struct action *action) {
    const json_t *decision = json_object_get(action->record, "decision");
    if (json_is_object(decision)) {
        const struct stored_task *task = task_of(world, json_get_int(decision, "task", 0));
        REQUIRE(world, task->state == TASK_DONE && task->final);
        REQUIRE(world, task->campaign == json_get_int(action->record, "job", 0));
    } else if (action->peer && action->envelope->body_case == WIRE__ENVELOPE__BODY_ACK) {
        Wire__Ack *ack = action->envelope->ack;
        const struct stored_task *task = task_of(world, (int64_t)ack->task);
        if (action->kind == ACTION_ACK_IF_STORED)
            ack->stored = task->state == TASK_DONE;
        REQUIRE(world, task->state == (ack->stored ? TASK_DONE : TASK_ENDED));
    } else if (action->kind == ACTION_FINISH) {
        finish(world, action->record);
    }
}

void archive_commit(struct world *world, struct actions *actions) {
    for (size_t i = 0; i < actions->count; i++)
        store(world, &actions->items[i]);
    for (size_t i = 0; i < actions->count; i++)
        check(world, &actions->items[i]);
}

static json_t *bind_job(struct world *world, struct stored_campaign *campaign, json_t *record) {
    json_t *job = archive_job(campaign);
    const json_t *earlier = json_object_get(job, "fingerprint");
    if (earlier && !json_equal(earlier, json_object_get(record, "fingerprint"))) {
        json_object_clear(campaign->outcomes);
        campaign->trial_count = 0;
    }
    json_object_update(job, record);
    json_object_set_new(job, "pinned", json_true());
    json_t *configs = json_object(), *outcomes = json_array(), *item;
    size_t index;
    json_array_foreach (world->configs, index, item) {
        char id[24];
        snprintf(id, sizeof id, "%zu", index + 1);
        json_object_set_new(configs, id, json_loads(json_string_value(item), 0, NULL));
    }
    const char *cell;
    json_object_foreach (campaign->outcomes, cell, item)
        json_array_append(outcomes, item);
    return json_pack("{sO si sO so so}", "job", json_object_get(job, "job"), "environment", 1,
                     "entries", campaign->entries, "configs", configs, "outcomes", outcomes);
}

void archive_answer(struct world *world, const struct action *action, struct actions *actions) {
    struct stored_campaign *campaign = campaign_of(world, action->record);
    struct event event = {EVENT_CAMPAIGN, world->now};
    if (action->kind == ACTION_LOAD) {
        event.data = json_deep_copy(campaign->record);
    } else {
        event.kind = EVENT_HISTORY;
        event.data = bind_job(world, campaign, action->record);
        event.trials = campaign->trials;
        event.trial_count = campaign->trial_count;
    }
    core_step(world->core, &event, actions);
    json_decref(event.data);
}

void archive_free(struct world *world) {
    for (size_t i = 0; i < world->campaign_count; i++) {
        struct stored_campaign *campaign = &world->campaigns[i];
        json_decref(campaign->record);
        json_decref(campaign->entries);
        json_decref(campaign->outcomes);
        json_decref(campaign->progress);
        json_decref(campaign->message);
        free(campaign->trials);
    }
    free(world->campaigns);
    free(world->tasks);
    json_decref(world->configs);
    json_decref(world->workers);
}
