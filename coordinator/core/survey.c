#include "coordinator/core/survey.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/core/actions.h"
#include "coordinator/core/campaign.h"
#include "coordinator/core/fleet.h"
#include "coordinator/core/job.h"
#include "engine/vllm/device.h"

#include <math.h>
#include <stdlib.h>

static const double UNANSWERED_SECONDS = 10;
static const double REFUSED_SECONDS = 30;
/* How long a resumed job waits for silent cards that may have its earlier environment. */
static const double PATIENCE_SECONDS = 60;

bool survey_wanted(const struct card *card, const struct campaign *campaign) {
    return text_equal(card->worker->pool, campaign->pool) &&
           (!campaign->device || vllm_device_same(campaign->device, card->model, false) ||
            strcasestr(card->model, campaign->device) || strcasestr(card->name, campaign->device));
}

bool survey_mismatch(const struct post *post) {
    const struct job *job = post->job;
    if (!post->environment)
        return false;
    if (job->pinned)
        return !text_equal(post->fingerprint, job->fingerprint);
    return job->campaign->device_model &&
           !text_equal(job->campaign->device_model,
                       json_get_string(post->environment, "device_model", NULL));
}

struct post *survey_serving(const struct card *card, const struct job *job) {
    struct post *post = card_post(card, job);
    bool serving =
        post && post->environment && job->pinned && card_available(card) && !survey_mismatch(post);
    return serving ? post : NULL;
}

static void send_survey(struct core *core, struct card *card, struct post *post) {
    const struct job *job = post->job;
    Wire__Survey survey = WIRE__SURVEY__INIT;
    survey.job = job->id;
    survey.card = (char *)card->uuid;
    survey.kernel = (char *)job->kernel->name;
    survey.kernel_hash = job->kernel->hash;
    survey.kernel_files_json = job->built_in ? NULL : json_compact(job->kernel->files);
    survey.n_cells = job->surveyor == card ? job->cell_count : 1;
    Wire__Cell *cells = xcalloc(survey.n_cells, sizeof *cells);
    survey.cells = xcalloc(survey.n_cells, sizeof *survey.cells);
    for (size_t i = 0; i < survey.n_cells; i++) {
        wire__cell__init(&cells[i]);
        cells[i].problem_json = job->problems[job->cells[i].problem].text;
        cells[i].batch = job->cells[i].batch;
        survey.cells[i] = &cells[i];
    }
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_SURVEY;
    envelope.survey = &survey;
    act_send(core, &card->worker->peer, &envelope);
    post->ask_at = core->now + UNANSWERED_SECONDS;
    free(survey.cells);
    free(cells);
    free(survey.kernel_files_json);
}

static bool could_bind(const struct card *card, const struct post *post) {
    return post && card_available(card) && !post->refusal && !survey_mismatch(post);
}

/* GPUs before CPUs, real cards before simulated ones, then the kind of which there are most. */
static size_t appeal(struct core *core, const struct card *card, const struct job *job) {
    size_t score = (text_equal(card->backend, "cpu") ? 0 : 1 << 24) +
                   (json_get_bool(card->record, "simulated") ? 0 : 1 << 25);
    FOR_EACH_CARD(core, other) {
        score += text_equal(other->model, card->model) && text_equal(other->driver, card->driver) &&
                 could_bind(other, card_post(other, job));
    }
    return score;
}

static struct card *choose_surveyor(struct core *core, const struct job *job) {
    struct card *best = NULL;
    size_t best_appeal = 0, possible = 0;
    bool unanswered = false;
    FOR_EACH_CARD(core, card) {
        const struct post *post = card_post(card, job);
        if (!could_bind(card, post))
            continue;
        if (post->environment && text_equal(post->fingerprint, job->fingerprint))
            return card;
        possible++;
        unanswered |= !post->environment;
    }
    /* Stored trials are of use only in their own environment, so look for that one first. */
    if (job->environment && unanswered && possible > 1 &&
        (job->pinned || core->now - job->phase_began < PATIENCE_SECONDS))
        return NULL;
    FOR_EACH_CARD(core, card) {
        if (!could_bind(card, card_post(card, job)) ||
            (best && text_equal(best->model, card->model) &&
             text_equal(best->driver, card->driver)))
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
        if (card_available(card) && survey_wanted(card, job->campaign) && !card_post(card, job))
            *ARRAY_APPEND(card->posts, card->post_count) =
                (struct post){.job = job, .ask_at = core->now};
    }
    if (job->surveyor && !could_bind(job->surveyor, card_post(job->surveyor, job)))
        job->surveyor = NULL;
    if (job->phase == JOB_SURVEY && !job->surveyor && (job->surveyor = choose_surveyor(core, job)))
        card_post(job->surveyor, job)->ask_at = core->now;
    FOR_EACH_CARD(core, card) {
        struct post *post = card_post(card, job);
        if (post && card_available(card) && core->now >= post->ask_at &&
            (!post->environment || job->surveyor == card))
            send_survey(core, card, post);
    }
}

static void withdraw(struct post *post, const char *why, double ask_at) {
    json_decref(post->environment);
    post->environment = NULL;
    free(post->refusal);
    post->refusal = xstrdup(why);
    post->ask_at = ask_at;
}

void survey_again(struct core *core, struct card *card, const struct job *job, const char *why) {
    struct post *post = card_post(card, job);
    if (post->environment)
        withdraw(post, why, core->now + fmin(REFUSED_SECONDS, 0.25 * exp2(post->returns++)));
}

static void note_refusal(struct core *core, struct card *card, struct post *post, const char *why) {
    if (!text_equal(post->refusal, why))
        act_log(core, false, "card %s on %s cannot run %s: %s", card->uuid, card->worker->host,
                post->job->kernel->name, why);
    /* A card that has served the job is more likely in passing trouble than unfit. */
    post->refused = post->returns == 0;
    withdraw(post, why, core->now + REFUSED_SECONDS);
}

static bool read_environment(struct post *post, const char *text, struct error *error) {
    static const char *const required[] = {"backend", "device_model", "device_name"};
    json_t *environment = text ? json_parse(text, strlen(text), error) : NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(required); i++) {
        if (!json_get_string(environment, required[i], NULL)) {
            json_decref(environment);
            return error_set(error, ERROR_INPUT, "its offer names no %s", required[i]);
        }
    }
    json_t *identity = json_copy(environment);
    json_object_del(identity, "device_name");
    hash_json(identity, post->fingerprint);
    json_decref(identity);
    json_decref(post->environment);
    post->environment = environment;
    return true;
}

static void bind_job(struct core *core, struct job *job, const struct post *post) {
    struct campaign *campaign = job->campaign;
    json_decref(job->environment);
    job->environment = json_incref(post->environment);
    memcpy(job->fingerprint, post->fingerprint, sizeof job->fingerprint);
    job->pinned = true;
    job->surveyor = NULL;
    job_enter(core, job, JOB_LOADING);
    if (!campaign->device_model)
        campaign->device_model = xstrdup(json_get_string(job->environment, "device_model", ""));
    act(core, ACTION_BIND,
        json_pack("{sI sI ss sO}", "campaign", (json_int_t)campaign->id, "job", (json_int_t)job->id,
                  "fingerprint", job->fingerprint, "environment", job->environment));
}

void survey_take_offer(struct core *core, struct worker *worker, const Wire__Offer *offer) {
    struct job *job = campaigns_find_job(core, (int64_t)offer->job);
    struct card *card = worker_card(worker, offer->card);
    struct post *post = job && card ? card_post(card, job) : NULL;
    if (!post)
        return;
    for (size_t i = 0; i < offer->n_seconds; i++)
        campaign_add_seconds(job->campaign, offer->seconds[i]->key, offer->seconds[i]->value);
    struct error error;
    if (offer->refusal || !read_environment(post, offer->environment_json, &error)) {
        note_refusal(core, card, post, offer->refusal ? offer->refusal : error.message);
        return;
    }
    free(post->refusal);
    post->refusal = NULL;
    post->refused = false;
    /* The surveyor may first answer the short survey that it got before it was chosen. */
    if (job->surveyor != card || (offer->n_plans == 1 && job->cell_count > 1) ||
        survey_mismatch(post))
        return;
    if (job_take_plans(job, json_get_string(post->environment, "backend", ""), offer, &error))
        bind_job(core, job, post);
    else
        note_refusal(core, card, post, error.message);
}
