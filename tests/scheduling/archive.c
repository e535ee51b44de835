#include "tests/scheduling/world.h"

#include "common/base/json.h"
#include "common/base/stats.h"
#include "common/base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A campaign and its one job have the same id. */
static struct sim_campaign *campaign_of(struct world *world, int64_t id) {
    return &world->campaigns[id - 1];
}

static struct stored_task *task_of(struct world *world, int64_t id) {
    REQUIRE(world, id >= 1 && (size_t)id <= world->task_count);
    return &world->tasks[id - 1];
}

struct sim_campaign *archive_submit(struct world *world, struct sim_request request,
                                    struct stored_job job) {
    struct sim_campaign *campaign = ARRAY_APPEND(world->campaigns, world->campaign_count);
    job.id = (int64_t)world->campaign_count;
    *campaign = (struct sim_campaign){
        .stored.limits = {job.id, .priority = request.priority, .limited = request.time_limit > 0},
        .stored.request = {.strategy = request.strategy,
                           .recheck = request.recheck,
                           .seed = request.seed,
                           .budget = request.budget},
        .job = job,
        .outcomes = arena_array(&world->memory, job.cell_count, sizeof *campaign->outcomes),
        .state = "running",
        .deadline = world->now + request.time_limit};
    world->roster_at = 0;
    return campaign;
}

void archive_resume(struct sim_campaign *campaign) {
    campaign->state = "running";
    campaign->stored.limits.resumes++;
    campaign->job.pinned = false;
}

void archive_reset(struct world *world) {
    for (size_t i = 0; i < world->task_count; i++)
        if (world->tasks[i].state == TASK_LEASED)
            world->tasks[i].state = TASK_ENDED;
}

void archive_send_roster(struct world *world, struct actions *actions) {
    struct roster roster = {0};
    for (size_t i = 0; i < world->campaign_count; i++) {
        struct sim_campaign *campaign = &world->campaigns[i];
        campaign->stored.limits.seconds_allowed = campaign->deadline - world->now;
        if (text_equal(campaign->state, "running") && world->now >= campaign->submit_at)
            *ARRAY_APPEND(roster.campaigns, roster.campaign_count) = campaign->stored.limits;
    }
    core_step(world->core, &(struct event){EVENT_ROSTER, world->now, .roster = &roster}, actions);
    free(roster.campaigns);
}

static void grant(struct world *world, const struct task_record *task) {
    REQUIRE(world, (size_t)task->id == world->task_count + 1);
    size_t host = strtoul(task->host, NULL, 10);
    const json_t *bound = campaign_of(world, task->job)->job.environment;
    REQUIRE(world, json_get_int(bound, "driver", -1) == world->hosts[host].driver);
    *ARRAY_APPEND(world->tasks, world->task_count) = (struct stored_task){
        task->job, host, TASK_LEASED, task->final, task->calibration, text_equal(task->uuid, "0")};
}

static void keep_trial(struct world *world, struct sim_campaign *campaign, struct config *config,
                       struct past_trial trial) {
    size_t place = 0;
    while (place < campaign->config_count &&
           !text_equal(campaign->configs[place].config->text, config->text))
        place++;
    if (place == campaign->config_count)
        ARRAY_APPEND(campaign->configs, campaign->config_count)->config =
            config_keep(&world->memory, config);
    struct past_config *past = &campaign->configs[place];
    for (size_t i = 0; i < past->trial_count; i++)
        REQUIRE(world, past->trials[i].cell != trial.cell);
    *ARRAY_APPEND(past->trials, past->trial_count) = trial;
}

static void forget_trials(struct sim_campaign *campaign) {
    while (campaign->config_count > 0)
        free(campaign->configs[--campaign->config_count].trials);
    free(g_steal_pointer(&campaign->configs));
    free(g_steal_pointer(&campaign->wrongs));
    campaign->wrong_count = 0;
    memset(campaign->trials, 0, sizeof campaign->trials);
}

bool archive_bars(const struct sim_campaign *campaign, const struct config *config) {
    for (size_t i = 0; i < campaign->wrong_count; i++) {
        const struct wrong_config *wrong = &campaign->wrongs[i];
        if (text_equal(wrong->config->text, config->text) && (wrong->confirmed || !wrong->final))
            return true;
    }
    return false;
}

static void keep_wrong(struct world *world, struct wrong_config wrong) {
    struct sim_campaign *campaign = campaign_of(world, wrong.job_id);
    wrong.config = config_keep(&world->memory, wrong.config);
    wrong.message = NULL;
    *ARRAY_APPEND(campaign->wrongs, campaign->wrong_count) = wrong;
}

static void end_lease(struct world *world, const struct lease_end *end) {
    struct stored_task *task = task_of(world, end->task.id);
    struct sim_campaign *campaign = campaign_of(world, end->task.job);
    REQUIRE(world, task->state == TASK_LEASED);
    task->state = end->result ? TASK_DONE : TASK_ENDED;
    if (!end->result)
        return;
    campaign->card_seconds += end->result->seconds[0]->value;
    for (size_t i = 0; i < end->result->n_trials; i++)
        campaign->trials[end->subjects[i].status] += end->subjects[i].config != NULL;
    for (size_t i = 0; !task->final && !task->calibration && i < end->result->n_trials; i++) {
        const struct trial_subject *subject = &end->subjects[i];
        const Wire__Trial *trial = end->result->trials[i];
        size_t count = trial->n_samples_us;
        keep_trial(
            world, campaign, subject->config,
            (struct past_trial){.cell = subject->cell,
                                .status = subject->status,
                                .sample_count = count,
                                .time_us = count ? stats_median(trial->samples_us, count) : 0,
                                .compile_seconds = trial->compile_seconds});
    }
}

static void keep_outcome(struct world *world, const struct cell_outcome *outcome) {
    campaign_of(world, outcome->job_id)->outcomes[outcome->cell_id - 1] =
        (struct cell_outcome){.cell_id = outcome->cell_id,
                              .failure = arena_text(&world->memory, outcome->failure),
                              .verdict = arena_text(&world->memory, outcome->verdict),
                              .config = config_keep(&world->memory, outcome->config),
                              .task_id = outcome->task_id,
                              .checks = outcome->checks,
                              .time_us = outcome->time_us,
                              .default_us = outcome->default_us,
                              .complete = outcome->complete};
}

static void keep_worker(struct world *world, const struct worker_record *worker) {
    for (size_t i = 0; i < worker->card_count; i++)
        world->hosts[strtoul(worker->host, NULL, 10)].slow[i] =
            text_equal(worker->cards[i].state, "slow");
}

static void keep_progress(struct world *world, const struct progress_record *record) {
    struct sim_campaign *campaign = campaign_of(world, record->campaign);
    json_decref(campaign->progress);
    campaign->progress = json_incref(record->progress);
}

static void store(struct world *world, const struct action *action) {
    if (action->kind == ACTION_LEASE)
        grant(world, &action->lease);
    else if (action->kind == ACTION_LEASE_END)
        end_lease(world, &action->lease_end);
    else if (action->kind == ACTION_WRONG)
        keep_wrong(world, action->wrong);
    else if (action->kind == ACTION_OUTCOME)
        keep_outcome(world, &action->outcome);
    else if (action->kind == ACTION_WORKER)
        keep_worker(world, &action->worker);
    else if (action->kind == ACTION_PROGRESS)
        keep_progress(world, &action->progress);
}

static void finish(struct world *world, const struct campaign_end *end) {
    struct sim_campaign *campaign = campaign_of(world, end->campaign);
    if (!text_is_choice(campaign->state, "running|paused") ||
        end->resumes != campaign->stored.limits.resumes)
        return;
    campaign->state = end->state;
    campaign->finished_at = world->now;
    campaign->message = arena_text(&world->memory, end->message);
    channel_publish(world, campaign);
}

/* What leaves the coordinator, and what it decides, must rest on what is now committed. */
static void check(struct world *world, const struct action *action) {
    if (action->kind == ACTION_OUTCOME && action->outcome.config) {
        const struct stored_task *task = task_of(world, action->outcome.task_id);
        REQUIRE(world, task->state == TASK_DONE && task->final);
        REQUIRE(world, task->campaign == action->outcome.job_id);
        REQUIRE(world,
                action->outcome.checks == (world->hosts[task->host].old ? 0 : CHECKS_CURRENT));
    } else if (action->kind == ACTION_SEND &&
               action->send.envelope->body_case == WIRE__ENVELOPE__BODY_ACK) {
        Wire__Ack *ack = action->send.envelope->ack;
        const struct stored_task *task = task_of(world, (int64_t)ack->task);
        if (action->send.ask_if_stored)
            ack->stored = task->state == TASK_DONE;
        REQUIRE(world, task->state == (ack->stored ? TASK_DONE : TASK_ENDED));
    } else if (action->kind == ACTION_FINISH) {
        finish(world, &action->finish);
    }
}

static unsigned statuses_of(const struct action *action) {
    unsigned statuses = 0;
    const struct lease_end *end = &action->lease_end;
    for (size_t i = 0; action->kind == ACTION_LEASE_END && end->result && i < end->result->n_trials;
         i++)
        if (end->subjects[i].config)
            statuses |= 1U << end->subjects[i].status;
    return statuses;
}

unsigned archive_commit(struct world *world, struct actions *actions) {
    unsigned statuses = 0;
    for (size_t i = 0; i < actions->count; i++)
        store(world, &actions->items[i]);
    for (size_t i = 0; i < actions->count; i++) {
        check(world, &actions->items[i]);
        statuses |= statuses_of(&actions->items[i]);
    }
    for (size_t i = 0; i < world->campaign_count; i++) {
        const struct sim_campaign *campaign = &world->campaigns[i];
        REQUIRE(world, campaign->trials[TRIAL_WRONG] == (int64_t)campaign->wrong_count);
        for (size_t k = 0; k < campaign->job.cell_count; k++)
            REQUIRE(world, !campaign->outcomes[k].config ||
                               !archive_bars(campaign, campaign->outcomes[k].config));
    }
    return statuses;
}

static struct job_history bind_job(struct world *world, const struct job_binding *binding) {
    struct sim_campaign *campaign = campaign_of(world, binding->job);
    struct stored_job *job = &campaign->job;
    if (job->fingerprint && !text_equal(job->fingerprint, binding->fingerprint)) {
        campaign->outcomes =
            arena_array(&world->memory, job->cell_count, sizeof *campaign->outcomes);
        forget_trials(campaign);
    }
    job->fingerprint = arena_text(&world->memory, binding->fingerprint);
    job->environment = arena_json(&world->memory, json_incref(binding->environment));
    job->pinned = true;
    struct status_count *counts = arena_array(&world->memory, TRIAL_SKIPPED, sizeof *counts);
    for (enum trial_status status = 0; status < TRIAL_SKIPPED; status++)
        counts[status] = (struct status_count){trial_status_name(status), campaign->trials[status],
                                               campaign->trials[status]};
    return (struct job_history){.job = job->id,
                                .counts = counts,
                                .status_count = TRIAL_SKIPPED,
                                .wrongs = campaign->wrongs,
                                .wrong_count = campaign->wrong_count,
                                .environment = 1,
                                .entries = campaign->entries,
                                .entry_count = campaign->entry_count,
                                .outcomes = campaign->outcomes,
                                .outcome_count = job->cell_count,
                                .configs = campaign->configs,
                                .config_count = campaign->config_count};
}

void archive_answer(struct world *world, const struct action *action, struct actions *actions) {
    if (action->kind == ACTION_LOAD) {
        struct sim_campaign *campaign = campaign_of(world, action->load);
        campaign->stored.jobs = &campaign->job;
        campaign->stored.job_count = 1;
        core_step(world->core,
                  &(struct event){EVENT_CAMPAIGN, world->now, .campaign = &campaign->stored},
                  actions);
    } else {
        struct job_history history = bind_job(world, &action->bind);
        core_step(world->core, &(struct event){EVENT_HISTORY, world->now, .history = &history},
                  actions);
    }
}

void archive_free(struct world *world) {
    for (size_t i = 0; i < world->campaign_count; i++) {
        json_decref(world->campaigns[i].progress);
        free(world->campaigns[i].entries);
        forget_trials(&world->campaigns[i]);
    }
    free(world->campaigns);
    free(world->tasks);
    arena_clear(&world->memory);
}
