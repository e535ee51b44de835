#include "tests/bench/fleet/host.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "tests/bench/fleet/playback.h"
#include "worker/task/survey.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double TICK_SECONDS = 0.1;

struct booking {
    struct task *task;
    double arrived_at, ready_at;
};

/* Its times are those of the recording, so that a thread that wakes late delays only the result. */
struct card {
    struct booking *queue; /* oldest first */
    size_t count;
    struct task *running;
    double free_at;
};

struct host {
    struct device *devices;
    struct card *cards;
    size_t card_count;
    struct uplink *uplink;
    struct playback *playback;
};

static size_t find_card(const struct host *host, const char *uuid) {
    size_t index = 0;
    while (index + 1 < host->card_count && !text_equal(host->devices[index].uuid, uuid))
        index++;
    return index;
}

static struct task *dequeue(struct card *card, struct booking *booking) {
    struct task *task = booking->task;
    memmove(booking, booking + 1,
            (--card->count - (size_t)(booking - card->queue)) * sizeof *booking);
    return task;
}

static void drop_task(struct card *card, uint64_t id) {
    if (card->running && card->running->wire->id == id) {
        task_free(card->running);
        card->running = NULL;
        card->free_at = clock_now();
    }
    for (size_t i = card->count; i-- > 0;)
        if (card->queue[i].task->wire->id == id)
            task_free(dequeue(card, &card->queue[i]));
}

static void take_survey(struct host *host, const Wire__Survey *wire) {
    json_t *answer = playback_survey(host->playback, wire);
    struct survey survey = {.wire = wire};
    char *environment =
        survey_environment(&survey, answer, &host->devices[find_card(host, wire->card)]);
    survey_offer(&survey, answer, environment, (double[PHASES]){0}, host->uplink);
    free(environment);
    json_decref(answer);
}

static void take_task(struct host *host, struct message *message) {
    struct task *task = task_new(message, NULL, NULL);
    struct card *card = &host->cards[find_card(host, task->wire->card)];
    double now = clock_now();
    *ARRAY_APPEND(card->queue, card->count) =
        (struct booking){task, now, playback_task(host->playback, task, now)};
    if (card->free_at == 0)
        card->free_at = now;
}

static bool receive(struct host *host, struct error *error) {
    bool welcome = true;
    for (struct message message; welcome && uplink_receive(host->uplink, &message);) {
        const Wire__Envelope *envelope = message.envelope;
        if (envelope->body_case == WIRE__ENVELOPE__BODY_TASK) {
            take_task(host, &message);
            continue;
        }
        if (envelope->body_case == WIRE__ENVELOPE__BODY_SURVEY)
            take_survey(host, envelope->survey);
        else if (envelope->body_case == WIRE__ENVELOPE__BODY_REFUSAL)
            welcome = error_set(error, ERROR_DENIED, "%s", envelope->refusal->reason);
        else
            for (size_t i = 0; i < envelope->pulse->n_revoked_tasks; i++)
                for (size_t card = 0; card < host->card_count; card++)
                    drop_task(&host->cards[card], envelope->pulse->revoked_tasks[i]);
        message_free(&message);
    }
    return welcome;
}

/* As the real worker does: the oldest task that needs no more compiles. */
static struct booking *next_booking(const struct card *card) {
    struct booking *next = card->queue;
    for (size_t i = 1; i < card->count; i++)
        if (fmax(card->queue[i].ready_at, card->free_at) < fmax(next->ready_at, card->free_at))
            next = &card->queue[i];
    return next;
}

/* Gives the time of the card's next event. */
static double advance(struct host *host, struct card *card, double now) {
    while (card->free_at <= now) {
        if (card->running)
            uplink_deliver(host->uplink, card->running);
        card->running = NULL;
        if (!card->count)
            return INFINITY;
        struct booking *next = next_booking(card);
        if (next->ready_at > now)
            return next->ready_at;
        double queued_at = fmax(card->free_at, card->queue[0].arrived_at);
        double start = fmax(card->free_at, next->ready_at);
        card->running = dequeue(card, next);
        card->running->seconds[PHASE_IDLE] = queued_at - card->free_at;
        card->running->seconds[PHASE_COMPILE_WAIT] = start - queued_at;
        card->free_at = start + card->running->seconds[PHASE_TIMING];
    }
    return card->free_at;
}

static void send_heartbeat(struct host *host) {
    Wire__CardState *states = xcalloc(host->card_count, sizeof *states);
    Wire__Heartbeat heartbeat = WIRE__HEARTBEAT__INIT;
    for (size_t i = 0; i < host->card_count; i++) {
        const struct card *card = &host->cards[i];
        wire__card_state__init(&states[i]);
        states[i].uuid = host->devices[i].uuid;
        states[i].state = "ready";
        *ARRAY_APPEND(heartbeat.cards, heartbeat.n_cards) = &states[i];
        if (card->running)
            *ARRAY_APPEND(heartbeat.tasks, heartbeat.n_tasks) = card->running->wire->id;
        for (size_t k = 0; k < card->count; k++)
            *ARRAY_APPEND(heartbeat.tasks, heartbeat.n_tasks) = card->queue[k].task->wire->id;
    }
    uplink_send_heartbeat(host->uplink, &heartbeat);
    free(heartbeat.tasks);
    free(heartbeat.cards);
    free(states);
}

static bool serve(struct host *host, struct error *error) {
    while (!stop_signals_seen()) {
        if (!receive(host, error))
            return false;
        double now = clock_now(), wake_at = now + TICK_SECONDS;
        for (size_t i = 0; i < host->card_count; i++)
            wake_at = fmin(wake_at, advance(host, &host->cards[i], now));
        if (uplink_heartbeat_due(host->uplink))
            send_heartbeat(host);
        if (!uplink_advance(host->uplink, error))
            return false;
        zmq_pollitem_t item = uplink_poll_item(host->uplink);
        zmq_poll(&item, 1, (long)ceil(1000 * fmax(0, wake_at - clock_now())));
    }
    return true;
}

bool host_serve(const struct worker_settings *settings, size_t card_count,
                const struct landscape *landscape, struct error *error) {
    struct host host = {.devices = xcalloc(card_count, sizeof *host.devices),
                        .cards = xcalloc(card_count, sizeof *host.cards),
                        .card_count = card_count,
                        .playback = playback_new(landscape, settings->compile_slots)};
    for (size_t i = 0; i < card_count; i++) {
        host.devices[i] = (struct device){
            .backend = "cpu", .name = "Recorded card", .model = "Recorded card", .simulated = true};
        snprintf(host.devices[i].uuid, sizeof host.devices[i].uuid, "recorded-%zu", i);
    }
    host.uplink = uplink_open(settings, host.devices, card_count, error);
    bool served = host.uplink && serve(&host, error);
    uplink_close(host.uplink);
    for (struct card *card = host.cards; card < host.cards + card_count; card++) {
        if (card->running)
            task_free(card->running);
        while (card->count)
            task_free(dequeue(card, card->queue));
        free(card->queue);
    }
    playback_free(host.playback);
    free(host.cards);
    free(host.devices);
    return served;
}
