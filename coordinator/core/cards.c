#include "coordinator/core/cards.h"

#include "common/base/card.h"
#include "common/base/json.h"
#include "common/base/text.h"

#include <stdlib.h>

enum {
    MAX_QUEUED_TASKS = 512
};

struct card *worker_card(struct worker *worker, const char *uuid) {
    for (size_t i = 0; i < worker->card_count; i++)
        if (text_equal(worker->cards[i].uuid, uuid))
            return &worker->cards[i];
    return NULL;
}

bool worker_idle(const struct worker *worker) {
    for (size_t i = 0; i < worker->card_count; i++)
        if (worker->cards[i].lease_count > 0)
            return false;
    return true;
}

bool card_available(const struct card *card) {
    return card->ready && !card->drained && !card->worker->draining &&
           !card->worker->drain_requested;
}

bool card_may_take(const struct core *core, const struct card *card) {
    const struct worker *worker = card->worker;
    for (size_t i = 0; i < worker->card_count; i++)
        if (worker->cards[i].lease_count > 0 && worker->cards[i].leases[0]->alone)
            return false;
    return !core->stopping && card_available(card) && card->lease_count < MAX_QUEUED_TASKS;
}

bool card_has_room(const struct core *core, const struct card *card, double coming) {
    return card->lease_count < 2 || card->queued_seconds + coming < core->horizon;
}

bool card_wanted(const struct card *card, const struct campaign *campaign) {
    return text_equal(card->worker->pool, campaign->request.pool) &&
           (!campaign->request.device || card_matches(card->model, campaign->request.device) ||
            card_matches(card->name, campaign->request.device));
}

struct assignment *card_assignment(const struct card *card, const struct job *job) {
    for (size_t i = 0; i < card->assignment_count; i++)
        if (card->assignments[i].job == job)
            return &card->assignments[i];
    return NULL;
}

struct assignment *card_serving(const struct card *card, const struct job *job) {
    struct assignment *assignment = card_assignment(card, job);
    bool serving = assignment && assignment->environment && job->pinned && card_available(card) &&
                   !assignment_mismatch(assignment);
    return serving ? assignment : NULL;
}

void card_forget(struct card *card, const struct job *job) {
    struct assignment *assignment = card_assignment(card, job);
    if (!assignment)
        return;
    if (assignment->job->surveyor == card)
        assignment->job->surveyor = NULL;
    free(assignment->refusal);
    json_decref(assignment->environment);
    size_t index = assignment - card->assignments;
    ARRAY_REMOVE(card->assignments, card->assignment_count, index);
}

bool assignment_set_environment(struct assignment *assignment, const char *text,
                                struct error *error) {
    json_t *environment = text ? json_parse(text, strlen(text), error) : NULL;
    const char *backend, *device_model, *device_name;
    if (json_unpack(environment, "{ss ss ss}", "backend", &backend, "device_model", &device_model,
                    "device_name", &device_name) != 0) {
        json_decref(environment);
        return error_set(error, ERROR_INPUT,
                         "its offer lacks a backend, a device_model or a device_name");
    }
    json_t *identity = json_copy(environment);
    json_object_del(identity, "device_name");
    hash_json(identity, assignment->fingerprint);
    json_decref(identity);
    json_decref(assignment->environment);
    assignment->environment = environment;
    assignment->backend = backend;
    assignment->device_model = device_model;
    return true;
}

bool assignment_mismatch(const struct assignment *assignment) {
    const struct job *job = assignment->job;
    if (!assignment->environment)
        return false;
    if (job->pinned)
        return !text_equal(assignment->fingerprint, job->fingerprint);
    return job->campaign->device_model &&
           !text_equal(job->campaign->device_model, assignment->device_model);
}

void assignment_withdraw(struct assignment *assignment, const char *why, double ask_at) {
    json_decref(assignment->environment);
    assignment->environment = NULL;
    free(assignment->refusal);
    assignment->refusal = xstrdup(why);
    assignment->ask_at = ask_at;
}
