#include "coordinator/core/campaign.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/core/actions.h"
#include "coordinator/core/explore.h"
#include "coordinator/core/job.h"
#include "coordinator/core/phase.h"
#include "coordinator/core/progress.h"
#include "coordinator/core/results.h"
#include "coordinator/core/usage.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const double REPORT_EVERY_SECONDS = 0.24;
/* The time kept for finals is generous, since a cell that misses its final gets no entry. */
static const double FINALS_RESERVE_FACTOR = 1.25;
static const double FINALS_RESERVE_COMPILES = 3;

static void take_limits(const struct core *core, struct campaign *campaign,
                        const struct campaign_limits *limits) {
    campaign->priority = fmax(1, limits->priority);
    campaign->deadline = limits->limited ? core->now + limits->seconds_allowed : INFINITY;
}

void campaigns_follow_roster(struct core *core, const struct roster *roster) {
    bool *known = xcalloc(roster->campaign_count + 1, sizeof *known);
    for (size_t i = core->campaign_count; i-- > 0;) {
        struct campaign *campaign = core->campaigns[i];
        bool listed = false;
        for (size_t k = 0; k < roster->campaign_count; k++) {
            const struct campaign_limits *limits = &roster->campaigns[k];
            if (limits->id == campaign->id && limits->resumes == campaign->resumes) {
                take_limits(core, campaign, limits);
                listed = known[k] = true;
            }
        }
        if (!listed)
            campaign_drop(core, campaign);
    }
    for (size_t i = 0; i < roster->campaign_count; i++)
        if (!known[i])
            act(core, (struct action){ACTION_LOAD, .load = roster->campaigns[i].id});
    free(known);
}

static void finish(struct core *core, struct campaign *campaign, const char *state,
                   const char *message) {
    progress_report(core, campaign, true);
    act(core, (struct action){ACTION_FINISH, .finish = {campaign->id, campaign->resumes, state,
                                                        act_message(core, message)}});
    act_log(core, false, "campaign %" PRId64 " ended: %s", campaign->id, state);
    campaign_drop(core, campaign);
}

/* A resumed campaign's times go on from those of its stored progress. */
static void take_progress(const struct core *core, struct campaign *campaign, json_t *progress) {
    campaign->progress = json_incref(progress);
    campaign->began = core->now - json_get_real(progress, "elapsed", 0);
    campaign->reported_at = campaign->charted_at = -INFINITY;
    campaign->seconds = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
    json_t *parts = json_object_get(progress, "seconds"), *part;
    const char *name;
    json_object_foreach (parts, name, part) {
        double *seconds = xcalloc(1, sizeof *seconds);
        *seconds = json_number_value(part);
        g_hash_table_insert(campaign->seconds, xstrdup(name), seconds);
    }
}

void campaign_add(struct core *core, const struct stored_campaign *stored) {
    struct campaign *campaign = xcalloc(1, sizeof *campaign);
    *campaign = (struct campaign){stored->limits.id, stored->limits.resumes, stored->request};
    struct campaign_request *request = &campaign->request;
    request->pool = arena_text(&campaign->memory, request->pool ? request->pool : "");
    request->device = arena_text(&campaign->memory, request->device);
    request->strategy = arena_text(&campaign->memory, request->strategy);
    request->environment = arena_text(&campaign->memory, request->environment);
    request->checked = arena_json(&campaign->memory, json_incref(request->checked));
    request->traffic = arena_json(&campaign->memory, json_incref(request->traffic));
    json_t *words = g_steal_pointer(&request->serve_flags);
    campaign->serve_flags = arena_array(&campaign->memory, json_array_size(words), sizeof(char *));
    for (size_t i = 0; json_is_string(json_array_get(words, i)); i++)
        campaign->serve_flags[campaign->serve_flag_count++] =
            (char *)arena_text(&campaign->memory, json_string_value(json_array_get(words, i)));
    take_progress(core, campaign, stored->progress);
    take_limits(core, campaign, &stored->limits);
    *ARRAY_APPEND(core->campaigns, core->campaign_count) = campaign;
    act_log(core, false, "campaign %" PRId64 " is running", campaign->id);

    for (size_t i = 0; i < stored->job_count; i++) {
        struct error error;
        struct job *job = job_new(core, campaign, &stored->jobs[i], &error);
        if (!job) {
            finish(core, campaign, "failed", error.message);
            return;
        }
        *ARRAY_APPEND(campaign->jobs, campaign->job_count) = job;
        if (job->pinned && !campaign->device_model)
            campaign->device_model =
                xstrdup(json_get_string(job->environment, "device_model", NULL));
    }
}

void campaign_drop(struct core *core, struct campaign *campaign) {
    size_t index = 0;
    while (core->campaigns[index] != campaign)
        index++;
    ARRAY_REMOVE(core->campaigns, core->campaign_count, index);
    for (size_t i = 0; i < campaign->job_count; i++) {
        leases_revoke(core, campaign->jobs[i]);
        explore_free(campaign->jobs[i]);
        job_free(core, campaign->jobs[i]);
    }
    free(campaign->jobs);
    free(campaign->device_model);
    g_hash_table_unref(campaign->seconds);
    json_decref(campaign->progress);
    arena_clear(&campaign->memory);
    free(campaign);
}

static void describe_failure(const struct job *job, struct text *message) {
    const struct cell *cell = job->cells;
    while (cell->state != CELL_FAILED)
        cell++;
    char *problem = json_describe(job->problems[cell->problem].values);
    text_printf(message, "%s%zu cell%s of %s found no valid config, such as %s M=%" PRId64 ": %s",
                message->length > 0 ? "; " : "", job->cells_in[CELL_FAILED],
                text_plural(job->cells_in[CELL_FAILED]), job->kernel->name, problem, cell->batch,
                cell->failure);
    free(problem);
}

static void conclude(struct core *core, struct campaign *campaign) {
    size_t cells = 0, decided = 0, failed = 0;
    bool cut_short = false;
    for (size_t i = 0; i < campaign->job_count; i++) {
        const struct job *job = campaign->jobs[i];
        cells += job->cell_count;
        decided += job->cells_in[CELL_DECIDED];
        failed += job->cells_in[CELL_FAILED];
        cut_short |= job->cut_short;
    }
    struct text message = {0};
    if (decided + failed < cells) {
        text_printf(&message, "the time limit came with %zu of %zu cells validated", decided,
                    cells);
        const char *blocked = json_get_string(campaign->progress, "blocked", NULL);
        if (blocked)
            text_printf(&message, ": %s", blocked);
    } else if (cut_short) {
        text_printf(&message, "the time limit cut the search short");
    }
    for (size_t i = 0; i < campaign->job_count; i++)
        if (campaign->jobs[i]->cells_in[CELL_FAILED] > 0)
            describe_failure(campaign->jobs[i], &message);
    const char *state = decided > 0 ? "partial" : "failed";
    finish(core, campaign, decided == cells ? "done" : state, message.data);
    text_free(&message);
}

/* Ends the search in time for the finals, though not before it has had a third of its time. */
static void keep_time_for_finals(struct core *core, struct campaign *campaign) {
    double reserve = 0;
    for (size_t i = 0; i < campaign->job_count; i++)
        reserve += FINALS_RESERVE_FACTOR * progress_finals_seconds(core, campaign->jobs[i]) +
                   FINALS_RESERVE_COMPILES * campaign->jobs[i]->compile_seconds;
    for (size_t i = 0; i < campaign->job_count; i++) {
        struct job *job = campaign->jobs[i];
        double left = campaign->deadline - core->now;
        if (job->phase == JOB_EXPLORE && left < reserve &&
            left < 2 * (core->now - job->phase_began)) {
            job->cut_short = true;
            phase_advance(core, job);
        }
    }
}

void campaign_tick(struct core *core, struct campaign *campaign, const struct event *event) {
    usage_add_seconds(campaign, "database", event->tick.database_seconds);
    usage_add_seconds(campaign, "search", event->tick.search_seconds);
    if (isfinite(campaign->deadline))
        keep_time_for_finals(core, campaign);
    bool done = true;
    for (size_t i = 0; i < campaign->job_count; i++)
        done &= campaign->jobs[i]->phase == JOB_DONE;
    if (done || core->now >= campaign->deadline)
        conclude(core, campaign);
    else if (core->now - campaign->reported_at >= REPORT_EVERY_SECONDS)
        progress_report(core, campaign, false);
}
