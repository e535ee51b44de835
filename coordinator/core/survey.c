#include "coordinator/core/survey.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/kernel/released.h"
#include "coordinator/core/actions.h"
#include "coordinator/core/cards.h"
#include "coordinator/core/job.h"
#include "coordinator/core/phase.h"
#include "coordinator/core/results.h"
#include "coordinator/core/stacks.h"
#include "coordinator/core/usage.h"

#include <math.h>
#include <stdlib.h>

static const double UNANSWERED_SECONDS = 10;
static const double REFUSED_SECONDS = 30;
/* How long a job waits for silent cards that may have its earlier environment, or another one for
 * a recheck. */
static const double PATIENCE_SECONDS = 60;

static void note_refusal(struct core *core, struct card *card, struct assignment *assignment,
                         const char *why) {
    if (!text_equal(assignment->refusal, why))
        act_log(core, false, "card %s on %s cannot run %s: %s", card->uuid, card->worker->host,
                assignment->job->kernel->name, why);
    /* A card that has given tasks back did serve the job once, and may well recover. */
    assignment->refused = assignment->returns == 0;
    assignment_withdraw(assignment, why, core->now + REFUSED_SECONDS);
}

/* Why the worker's own version of the kernel cannot serve the job, or NULL. A native kernel's
 * version is part of the environment, but a Triton kernel's cards share jobs, and so configs. */
static const char *outdated(const struct card *card, const struct job *job) {
    if (job_kernel_at(job, card->worker) == job->kernel)
        return NULL;
    if (text_equal(job->kernel->runner, "triton") &&
        !kernel_same_parameters(job->released, job->kernel, card->backend))
        return "the kernel has other parameters now";
    return job->released_refusal;
}

static void send_survey(struct core *core, struct card *card, struct assignment *assignment) {
    const struct job *job = assignment->job;
    const struct kernel *kernel = job_kernel_at(job, card->worker);
    const char *why = outdated(card, job);
    if (why) {
        char *text = xasprintf("this needs a worker newer than 0.1.0 (%s)", why);
        note_refusal(core, card, assignment, text);
        free(text);
        return;
    }
    Wire__Survey survey = WIRE__SURVEY__INIT;
    survey.job = job->id;
    survey.card = (char *)card->uuid;
    survey.kernel = (char *)job->kernel->name;
    survey.kernel_hash = (char *)kernel->hash;
    survey.serve_flags = job->campaign->serve_flags;
    survey.n_serve_flags = job->campaign->serve_flag_count;
    survey.kernel_files_json = job->built_in ? NULL : json_compact(job->kernel->files);
    /* An older adapter sees every cell, since any may be of a format that it does not know. */
    survey.n_cells = job->surveyor == card || kernel != job->kernel ? job->cell_count : 1;
    Wire__Cell *cells = xcalloc(survey.n_cells, sizeof *cells);
    survey.cells = xcalloc(survey.n_cells, sizeof *survey.cells);
    for (size_t i = 0; i < survey.n_cells; i++) {
        wire__cell__init(&cells[i]);
        cells[i].problem_json = (char *)job_problem_text(job, i, card->worker);
        cells[i].batch = job->cells[i].batch;
        survey.cells[i] = &cells[i];
    }
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_SURVEY;
    envelope.survey = &survey;
    act_send(core, &card->worker->peer, &envelope);
    assignment->ask_at = core->now + UNANSWERED_SECONDS;
    free(survey.cells);
    free(cells);
    free(survey.kernel_files_json);
}

static bool could_bind(const struct card *card, const struct assignment *assignment) {
    return assignment && card_available(card) && !assignment->refusal &&
           !assignment_mismatch(assignment);
}

/* Real cards before simulated ones, GPUs before CPUs, current workers before old ones, then the
 * kind of which there are most. */
static size_t appeal(struct core *core, const struct card *card, const struct job *job) {
    size_t score = (text_equal(card->backend, "cpu") ? 0 : 1 << 24) +
                   (card->simulated ? 0 : 1 << 25) + (card->worker->current ? 1 << 23 : 0);
    FOR_EACH_CARD(core, other) {
        score += text_equal(other->model, card->model) && text_equal(other->driver, card->driver) &&
                 could_bind(other, card_assignment(other, job));
    }
    return score;
}

static struct card *choose_surveyor(struct core *core, const struct job *job) {
    bool each = job->campaign->request.checked, any_unchecked = false;
    struct card *best = NULL;
    size_t best_appeal = 0, possible = 0;
    bool unanswered = false;
    FOR_EACH_CARD(core, card) {
        const struct assignment *assignment = card_assignment(card, job);
        if (!could_bind(card, assignment))
            continue;
        if (assignment->environment && text_equal(assignment->fingerprint, job->fingerprint))
            return card;
        possible++;
        unanswered |= !assignment->environment;
        any_unchecked |= each && stacks_unchecked(assignment);
    }
    /* Stored trials are of use only in their own environment, so look for that one first. */
    if ((job->environment || each) && unanswered && possible > 1 &&
        (job->pinned || core->now - job->phase_began < PATIENCE_SECONDS))
        return NULL;
    FOR_EACH_CARD(core, card) {
        if (!could_bind(card, card_assignment(card, job)) ||
            (any_unchecked && !stacks_unchecked(card_assignment(card, job))) ||
            (best && best->worker->current == card->worker->current &&
             text_equal(best->model, card->model) && text_equal(best->driver, card->driver)))
            continue;
        size_t score = appeal(core, card, job);
        if (score > best_appeal) {
            best = card;
            best_appeal = score;
        }
    }
    return best;
}

void survey_cards(struct core *core, struct job *job) {
    FOR_EACH_CARD(core, card) {
        if (card_available(card) && card_wanted(card, job->campaign) && !card_assignment(card, job))
            *ARRAY_APPEND(card->assignments, card->assignment_count) =
                (struct assignment){.job = job, .ask_at = core->now};
    }
    if (job->surveyor && !could_bind(job->surveyor, card_assignment(job->surveyor, job)))
        job->surveyor = NULL;
    if (job->phase == JOB_SURVEY && !job->surveyor && (job->surveyor = choose_surveyor(core, job)))
        card_assignment(job->surveyor, job)->ask_at = core->now;
    FOR_EACH_CARD(core, card) {
        struct assignment *assignment = card_assignment(card, job);
        if (assignment && card_available(card) && core->now >= assignment->ask_at &&
            (!assignment->environment || assignment->doubted || job->surveyor == card))
            send_survey(core, card, assignment);
    }
}

void survey_take_offer(struct core *core, struct worker *worker, const Wire__Offer *offer) {
    struct job *job = job_find(core, (int64_t)offer->job);
    struct card *card = worker_card(worker, offer->card);
    struct assignment *assignment = job && card ? card_assignment(card, job) : NULL;
    if (!assignment)
        return;
    for (size_t i = 0; i < offer->n_seconds; i++)
        usage_add_seconds(job->campaign, offer->seconds[i]->key, offer->seconds[i]->value);
    struct error error;
    if (offer->refusal ||
        !assignment_set_environment(assignment, offer->environment_json, &error)) {
        note_refusal(core, card, assignment, offer->refusal ? offer->refusal : error.message);
        return;
    }
    stacks_note(card, assignment);
    char *elsewhere = stacks_refusal(card, assignment);
    if (elsewhere) {
        note_refusal(core, card, assignment, elsewhere);
        free(elsewhere);
        return;
    }
    free(assignment->refusal);
    assignment->refusal = NULL;
    assignment->refused = assignment->doubted = false;
    if (assignment_mismatch(assignment))
        leases_revoke_running(core, card, job);
    /* The surveyor may first answer the short survey that it got before it was chosen. */
    if (job->surveyor != card || (offer->n_plans == 1 && job->cell_count > 1) ||
        assignment_mismatch(assignment))
        return;
    if (job_take_plans(job, assignment->backend, offer, &error))
        phase_bind(core, assignment);
    else
        note_refusal(core, card, assignment, error.message);
}
