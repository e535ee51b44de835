#include "coordinator/core/usage.h"

#include "common/base/text.h"

#include <math.h>

enum {
    MAX_BREAKDOWN_PARTS = 32
};

static const double LONGEST_PART_SECONDS = 1e6;
static const double ESTIMATE_GAIN = 0.15;

bool campaigns_compete(const struct campaign *left, const struct campaign *right) {
    return left == right || (text_equal(left->request.pool, right->request.pool) &&
                             text_equal(left->device_model, right->device_model));
}

void usage_admit(const struct core *core, struct campaign *campaign) {
    double least = INFINITY;
    for (size_t i = 0; i < core->campaign_count; i++) {
        const struct campaign *other = core->campaigns[i];
        if (other != campaign && other->usage > 0 && campaigns_compete(other, campaign))
            least = fmin(least, other->usage);
    }
    if (campaign->usage == 0 && isfinite(least))
        campaign->usage = least;
}

double usage_add_seconds(struct campaign *campaign, const char *part, double seconds) {
    seconds = fmin(fmax(seconds, 0), LONGEST_PART_SECONDS);
    double *sum = part ? g_hash_table_lookup(campaign->seconds, part) : NULL;
    if (part && !sum && g_hash_table_size(campaign->seconds) < MAX_BREAKDOWN_PARTS)
        g_hash_table_insert(campaign->seconds, xstrdup(part), sum = xcalloc(1, sizeof *sum));
    if (sum)
        *sum += seconds;
    return seconds;
}

/* The first readings replace the guess. Later, one that is far off has a bounded effect. */
static void blend(double *estimate, unsigned *readings, double seen) {
    if (seen <= 0)
        return;
    double bounded = *readings > 0 ? fmin(seen, 10 * *estimate) : seen;
    *estimate += fmax(ESTIMATE_GAIN, 1.0 / ++*readings) * (bounded - *estimate);
}

/* Adds the result's breakdown to the campaign's, and gives the time that the card worked. */
static double count_seconds(const struct lease *lease, const Wire__Result *result) {
    struct job *job = lease->job;
    double working = 0;
    for (size_t i = 0; i < result->n_seconds; i++) {
        const char *part = result->seconds[i]->key;
        double seconds = usage_add_seconds(job->campaign, part, result->seconds[i]->value);
        if (part && !text_starts_with(part, "compile") && !text_equal(part, "idle") &&
            !text_equal(part, "start"))
            working += seconds;
        if (lease->kind == LEASE_EXPLORE && text_is_choice(part, "timing|capture|overhead"))
            job->steady_seconds += seconds;
        job->phase_seconds += text_equal(part, "compile wait") ? seconds : 0;
        /* Planning the first finals imports vLLM, which says nothing about the rest. */
        job->phase_seconds -= lease->kind == LEASE_FINAL && text_equal(part, "plan") ? seconds : 0;
    }
    job->phase_seconds += working;
    job->steady_trials += lease->kind == LEASE_EXPLORE ? (double)result->n_trials : 0;
    return working;
}

void usage_count_result(const struct lease *lease, const Wire__Result *result) {
    struct job *job = lease->job;
    double working = count_seconds(lease, result);
    size_t timed = 0;
    double compile_seconds = 0;
    for (size_t i = 0; i < result->n_trials; i++) {
        const Wire__Trial *trial = result->trials[i];
        bool vendor = !lease->orders[i].probe && !lease->orders[i].candidate;
        if (lease->orders[i].baseline)
            continue;
        job->trials++;
        compile_seconds = fmax(compile_seconds, trial->compile_seconds);
        enum trial_status status;
        if (!trial_status_parse(trial->status, &status) || status == TRIAL_SKIPPED)
            continue;
        if (status == TRIAL_OK)
            timed++;
        else if (!vendor)
            job->failures[status]++;
    }
    /* Replaces the estimate that the campaign was charged when the task was granted. */
    job->campaign->usage =
        fmax(0, job->campaign->usage + (working - lease->seconds) / job->campaign->priority);
    lease->card->recent_trials += result->n_trials;
    if (lease->new_binaries > 0)
        blend(&job->compile_seconds, &job->compile_readings, compile_seconds);
    if (timed > 0 && lease->kind == LEASE_EXPLORE)
        blend(&job->trial_seconds, &job->trial_readings, working / result->n_trials);
    if (timed > 0 && lease->kind == LEASE_FINAL)
        blend(&job->final_seconds, &job->final_readings, working);
}
