#include "coordinator/core/fleet.h"

#include "common/base/text.h"
#include "coordinator/core/actions.h"
#include "coordinator/core/cards.h"
#include "coordinator/core/explore.h"
#include "coordinator/core/fleet_record.h"
#include "coordinator/core/results.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_WORKERS = 4096,
    MAX_CARDS = 256,
    MAX_SLOTS = 4096,
    MAX_NAME_BYTES = 255, /* names are keys of the database's indexes */
};

static const double STORE_EVERY_SECONDS = 5;
/* A task that heartbeats leave out for this long never arrived. */
static const double UNLISTED_SECONDS = 4;
/* A worker whose card has passed to another is most likely dead, and is given less time. */
static const double REPLACED_SECONDS = 3;

static void send_pulse(struct core *core, const struct peer *peer, struct worker *worker) {
    Wire__Pulse pulse = WIRE__PULSE__INIT;
    pulse.known = worker != NULL;
    if (worker) {
        pulse.revoked_tasks = worker->revoked;
        pulse.n_revoked_tasks = worker->revoked_count;
        pulse.has_drain = pulse.drain = worker->drain_requested;
        worker->revoked = NULL;
        worker->revoked_count = 0;
        for (size_t i = 0; i < core->campaign_count; i++)
            for (size_t k = 0; k < core->campaigns[i]->job_count; k++)
                *ARRAY_APPEND(pulse.jobs, pulse.n_jobs) = core->campaigns[i]->jobs[k]->id;
    }
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_PULSE;
    envelope.pulse = &pulse;
    act_send(core, peer, &envelope);
    free(pulse.jobs);
    free(pulse.revoked_tasks);
}

static void refuse(struct core *core, const struct message *message, const char *reason) {
    Wire__Refusal refusal = WIRE__REFUSAL__INIT;
    refusal.reason = (char *)reason;
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_REFUSAL;
    envelope.refusal = &refusal;
    act_send(core, &message->peer, &envelope);
    act_log(core, true, "refused a worker with key %s: %s", message->key_name, reason);
}

static const char *hello_fault(const Wire__Hello *hello) {
    if (hello->n_cards > MAX_CARDS)
        return "a worker may have at most 256 cards";
    size_t longest = fmax(strlen(hello->worker), strlen(hello->host));
    for (size_t i = 0; i < hello->n_cards; i++) {
        longest = fmax(longest, strlen(hello->cards[i]->uuid));
        for (size_t k = 0; k < i; k++)
            if (text_equal(hello->cards[i]->uuid, hello->cards[k]->uuid))
                return "two cards have the same UUID";
    }
    return longest > MAX_NAME_BYTES ? "a worker id, host name or UUID is over 255 bytes" : NULL;
}

static void card_init(struct card *card, struct worker *worker, const Wire__Card *wire) {
    struct arena *memory = &worker->memory;
    *card = (struct card){.worker = worker,
                          .uuid = arena_text(memory, wire->uuid),
                          .backend = arena_text(memory, wire->backend),
                          .model = arena_text(memory, wire->model),
                          .name = arena_text(memory, wire->name),
                          .driver = arena_text(memory, wire->driver ? wire->driver : ""),
                          .simulated = wire->simulated,
                          .state = xstrdup("waiting")};
}

static void note_drained(const struct core *core, struct card *card) {
    card->drained = json_object_get(json_object_get(core->drained, card->worker->host), card->uuid);
}

static struct worker *worker_add(struct core *core, const struct message *message) {
    const Wire__Hello *hello = message->envelope->hello;
    struct worker *worker = xcalloc(1, sizeof *worker);
    worker->compile_slots = fmin(fmax(hello->compile_slots, 1), MAX_SLOTS);
    worker->current = (hello->checks & CHECKS_CURRENT) == CHECKS_CURRENT;
    worker->id = arena_text(&worker->memory, hello->worker);
    worker->host = arena_text(&worker->memory, hello->host);
    worker->pool = arena_text(&worker->memory, hello->pool ? hello->pool : "");
    worker->key_name = arena_text(&worker->memory, message->key_name);
    worker->software = arena_text(&worker->memory, hello->software ? hello->software : "");
    worker->card_count = hello->n_cards;
    worker->cards = xcalloc(hello->n_cards + 1, sizeof *worker->cards);
    for (size_t i = 0; i < hello->n_cards; i++) {
        card_init(&worker->cards[i], worker, hello->cards[i]);
        note_drained(core, &worker->cards[i]);
    }
    worker->changed = true;
    worker->stored_at = core->now;
    *ARRAY_APPEND(core->workers, core->worker_count) = worker;
    act_log(core, false, "worker %s joined from %s with %zu card%s", worker->id, worker->host,
            worker->card_count, text_plural(worker->card_count));
    return worker;
}

static bool same_peer(const struct peer *left, const struct peer *right) {
    return left->length == right->length && memcmp(left->id, right->id, left->length) == 0;
}

void fleet_hello(struct core *core, const struct message *message) {
    const Wire__Hello *hello = message->envelope->hello;
    struct worker *worker = NULL;
    for (size_t i = 0; i < core->worker_count; i++)
        if (text_equal(core->workers[i]->id, hello->worker))
            worker = core->workers[i];
    const char *fault = hello_fault(hello);
    if (worker && !text_equal(worker->key_name, message->key_name))
        fault = "its id belongs to a worker with another key";
    if (!worker && core->worker_count >= MAX_WORKERS)
        fault = "the coordinator has its limit of 4096 workers";
    if (fault) {
        refuse(core, message, fault);
        return;
    }
    if (!worker)
        worker = worker_add(core, message);
    for (size_t i = 0; i < core->worker_count; i++)
        if (core->workers[i] != worker && same_peer(&core->workers[i]->peer, &message->peer) &&
            text_equal(core->workers[i]->key_name, message->key_name))
            core->workers[i]->peer.length = 0;
    /* Surveys on their way to the old connection are lost. */
    if (!same_peer(&worker->peer, &message->peer))
        for (size_t i = 0; i < worker->card_count; i++)
            for (size_t k = 0; k < worker->cards[i].assignment_count; k++)
                worker->cards[i].assignments[k].ask_at = core->now;
    worker->peer = message->peer;
    worker->seen_at = core->now;
    send_pulse(core, &worker->peer, worker);
}

struct worker *fleet_sender(struct core *core, const struct message *message) {
    for (size_t i = 0; i < core->worker_count; i++) {
        struct worker *worker = core->workers[i];
        if (same_peer(&worker->peer, &message->peer) &&
            text_equal(worker->key_name, message->key_name)) {
            worker->seen_at = core->now;
            return worker;
        }
    }
    if (message->envelope->body_case != WIRE__ENVELOPE__BODY_GOODBYE)
        send_pulse(core, &message->peer, NULL);
    return NULL;
}

static void replace_text(char **place, const char *text) {
    free(*place);
    *place = xstrdup(text);
}

static void note_health(struct card *card, const Wire__Health *health) {
    static const Wire__Health unknown = WIRE__HEALTH__INIT;
    if (!health)
        health = &unknown;
    card->clock_mhz = fmax(health->clock_mhz, 0);
    card->temperature_c = fmax(health->temperature_c, 0);
    card->power_w = fmax(health->power_w, 0);
    replace_text(&card->throttle, health->throttle);
}

static void note_card_state(struct core *core, struct card *card, const Wire__CardState *state) {
    note_health(card, state->health);
    replace_text(&card->reason, state->reason);
    card->building = state->building;
    if (text_equal(card->state, state->state))
        return;
    replace_text(&card->state, state->state);
    card->worker->changed = true;
    card->ready = text_equal(state->state, "ready");
    if (text_equal(state->state, "quarantined"))
        act_log(core, true, "card %s on %s is quarantined: %s", card->uuid, card->worker->host,
                state->reason ? state->reason : "no reason given");
    for (size_t i = 0; card->ready && i < core->worker_count; i++) {
        struct worker *other = core->workers[i];
        if (other != card->worker && text_equal(other->host, card->worker->host) &&
            worker_card(other, card->uuid))
            other->replaced = true;
    }
}

void fleet_heartbeat(struct core *core, struct worker *worker, const Wire__Heartbeat *heartbeat) {
    for (size_t i = 0; i < heartbeat->n_cards; i++) {
        struct card *card = worker_card(worker, heartbeat->cards[i]->uuid);
        if (card)
            note_card_state(core, card, heartbeat->cards[i]);
    }
    if (heartbeat->draining && !worker->draining)
        worker->draining = worker->changed = true;
    for (size_t i = 0; i < heartbeat->n_tasks; i++) {
        struct lease *lease = lease_find(worker, heartbeat->tasks[i]);
        if (lease)
            lease->renewed_at = core->now;
        else
            *ARRAY_APPEND(worker->revoked, worker->revoked_count) = heartbeat->tasks[i];
    }
    for (struct card *card = worker->cards; card < worker->cards + worker->card_count; card++)
        for (size_t i = card->lease_count; i-- > 0;)
            if (core->now - card->leases[i]->renewed_at > UNLISTED_SECONDS)
                lease_end(core, card->leases[i], LEASE_REVOKED);
    send_pulse(core, &worker->peer, worker);
}

void fleet_drain(struct core *core, const struct roster *roster) {
    json_decref(core->drained);
    core->drained = json_object();
    for (size_t k = 0; k < roster->drained_count; k++) {
        const struct roster_card *card = &roster->drained[k];
        json_t *one = json_pack("{s{sb}}", card->host, card->uuid, true);
        json_object_update_recursive(core->drained, one);
        json_decref(one);
    }
    FOR_EACH_CARD(core, card) {
        note_drained(core, card);
    }
    for (size_t k = 0; k < roster->drain_count; k++) {
        for (size_t i = 0; i < core->worker_count; i++) {
            struct worker *worker = core->workers[i];
            if (worker->drain_requested || !text_equal(worker->id, roster->drain[k].id))
                continue;
            worker->drain_requested = worker->changed = true;
            send_pulse(core, &worker->peer, worker);
        }
    }
}

void fleet_excuse(struct core *core, double seconds) {
    for (size_t i = 0; i < core->worker_count; i++)
        core->workers[i]->seen_at = fmin(core->now, core->workers[i]->seen_at + seconds);
    FOR_EACH_CARD(core, card) {
        for (size_t i = 0; i < card->lease_count; i++)
            card->leases[i]->renewed_at += seconds;
    }
}

void fleet_expire(struct core *core) {
    for (size_t i = core->worker_count; i-- > 0;) {
        struct worker *worker = core->workers[i];
        double limit = core->settings.lease_seconds;
        if (core->now - worker->seen_at >
            (worker->replaced ? fmin(limit, REPLACED_SECONDS) : limit))
            fleet_remove(core, worker, true);
    }
}

void fleet_remove(struct core *core, struct worker *worker, bool lost) {
    act_log(core, lost, "worker %s on %s %s", worker->id, worker->host,
            lost ? "fell silent; its tasks go to others" : "left");
    fleet_record(core, worker, true);
    for (struct card *card = worker->cards; card < worker->cards + worker->card_count; card++) {
        while (card->lease_count > 0)
            lease_end(core, card->leases[0], lost ? LEASE_LOST : LEASE_RETURNED);
        while (card->assignment_count > 0)
            card_forget(card, card->assignments[0].job);
        free(card->leases);
        free(card->assignments);
        free(card->state);
        free(card->reason);
        free(card->throttle);
        json_decref(card->toolchain);
    }
    for (size_t i = 0; i < core->campaign_count; i++)
        for (size_t k = 0; k < core->campaigns[i]->job_count; k++)
            explore_forget_worker(core->campaigns[i]->jobs[k], worker);
    size_t index = 0;
    while (core->workers[index] != worker)
        index++;
    ARRAY_REMOVE(core->workers, core->worker_count, index);
    arena_clear(&worker->memory);
    free(worker->revoked);
    free(worker->cards);
    free(worker);
}

void fleet_report(struct core *core) {
    for (size_t i = 0; i < core->worker_count; i++) {
        struct worker *worker = core->workers[i];
        if (worker->revoked_count > 0)
            send_pulse(core, &worker->peer, worker);
        if (worker->changed || (worker->seen_at > worker->stored_at &&
                                core->now - worker->stored_at >= STORE_EVERY_SECONDS))
            fleet_record(core, worker, false);
    }
}
