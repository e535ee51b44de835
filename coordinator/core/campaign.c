#include "coordinator/core/campaign.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/core/actions.h"
#include "coordinator/core/job.h"
#include "coordinator/core/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    MAX_BREAKDOWN_PARTS = 32
};

static const double LONGEST_PART_SECONDS = 1e6;
static const double REPORT_EVERY_SECONDS = 0.24;
/* Finals are hard to foresee, and a cell without one has nothing to show. */
static const double FINALS_RESERVE_FACTOR = 1.5;
static const double FINALS_RESERVE_COMPILES = 3;

double campaign_add_seconds(struct campaign *campaign, const char *part, double seconds) {
    seconds = fmin(fmax(seconds, 0), LONGEST_PART_SECONDS);
    if (part && (json_object_size(campaign->seconds) < MAX_BREAKDOWN_PARTS ||
                 json_object_get(campaign->seconds, part)))
        json_object_set_new(campaign->seconds, part,
                            json_real(json_get_real(campaign->seconds, part, 0) + seconds));
    return seconds;
}

struct job *campaigns_find_job(const struct core *core, int64_t id) {
    for (size_t i = 0; i < core->campaign_count; i++)
        for (size_t k = 0; k < core->campaigns[i]->job_count; k++)
            if (core->campaigns[i]->jobs[k]->id == id)
                return core->campaigns[i]->jobs[k];
    return NULL;
}

bool campaigns_compete(const struct campaign *left, const struct campaign *right) {
    return left == right || (text_equal(left->pool, right->pool) &&
                             text_equal(left->device_model, right->device_model));
}

static void take_terms(const struct core *core, struct campaign *campaign, const json_t *terms) {
    campaign->priority = fmax(1, json_get_real(terms, "priority", 1));
    campaign->deadline = core->now + json_get_real(terms, "seconds_allowed", INFINITY);
}

void campaigns_follow_roster(struct core *core, const json_t *roster) {
    bool *known = xcalloc(json_array_size(roster) + 1, sizeof *known);
    size_t index;
    const json_t *entry;
    for (size_t i = core->campaign_count; i-- > 0;) {
        struct campaign *campaign = core->campaigns[i];
        bool listed = false;
        json_array_foreach (roster, index, entry) {
            if (json_get_int(entry, "campaign", 0) == campaign->id &&
                json_get_int(entry, "resumes", 0) == campaign->resumes) {
                take_terms(core, campaign, entry);
                listed = known[index] = true;
            }
        }
        if (!listed)
            campaign_drop(core, campaign);
    }
    json_array_foreach (roster, index, entry) {
        if (!known[index])
            act(core, ACTION_LOAD,
                json_pack("{sO}", "campaign", json_object_get(entry, "campaign")));
    }
    free(known);
}

static void finish(struct core *core, struct campaign *campaign, const char *state,
                   const char *message) {
    progress_report(core, campaign, true);
    act(core, ACTION_FINISH,
        json_pack("{sI sI ss so}", "campaign", (json_int_t)campaign->id, "resumes",
                  (json_int_t)campaign->resumes, "state", state, "message", json_text(message)));
    act_log(core, false, "campaign %" PRId64 " ended: %s", campaign->id, state);
    campaign_drop(core, campaign);
}

void campaign_add(struct core *core, const json_t *stored) {
    struct campaign *campaign = xcalloc(1, sizeof *campaign);
    campaign->id = json_get_int(stored, "campaign", 0);
    campaign->resumes = json_get_int(stored, "resumes", 0);
    campaign->request = json_incref(json_object_get(stored, "request"));
    campaign->pool = json_get_string(campaign->request, "pool", "");
    campaign->device = json_get_string(campaign->request, "device", NULL);
    campaign->recheck = text_equal(json_get_string(campaign->request, "mode", NULL), "recheck");
    campaign->began = core->now - json_get_real(stored, "elapsed", 0);
    campaign->reported_at = campaign->charted_at = -INFINITY;
    campaign->progress = json_incref(json_object_get(stored, "progress"));
    const json_t *seconds = json_object_get(campaign->progress, "seconds");
    campaign->seconds = json_is_object(seconds) ? json_deep_copy(seconds) : json_object();
    take_terms(core, campaign, stored);
    *ARRAY_APPEND(core->campaigns, core->campaign_count) = campaign;
    act_log(core, false, "campaign %" PRId64 " is running", campaign->id);

    size_t index;
    const json_t *entry;
    json_array_foreach (json_object_get(stored, "jobs"), index, entry) {
        struct error error;
        struct job *job = job_new(core, campaign, entry, &error);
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
    for (size_t i = 0; i < campaign->job_count; i++)
        job_free(core, campaign->jobs[i]);
    free(campaign->jobs);
    free(campaign->device_model);
    json_decref(campaign->seconds);
    json_decref(campaign->progress);
    json_decref(campaign->request);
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
            job_advance(core, job);
        }
    }
}

void campaign_tick(struct core *core, struct campaign *campaign, const struct event *tick) {
    campaign_add_seconds(campaign, "database", tick->database_seconds);
    campaign_add_seconds(campaign, "search", tick->search_seconds);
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
