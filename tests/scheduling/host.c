#include "tests/scheduling/world.h"

#include "coordinator/core/actions.h"

#include <math.h>
#include <stdlib.h>

static const double RESEND_SECONDS = 2, RESTART_SECONDS = 2;

static char *const uuids[SIM_MAX_CARDS] = {"0", "1", "2", "3"};

struct host *host_add(struct world *world, size_t cards, unsigned slots) {
    struct host *host = ARRAY_APPEND(world->hosts, world->host_count);
    *host = (struct host){
        .card_count = cards, .slots = slots, .slot_free_at = xcalloc(slots, sizeof(double))};
    return host;
}

double host_compile(struct host *host, double *binary, double now, double seconds) {
    if (*binary == 0) {
        double *slot = host->slot_free_at;
        for (unsigned i = 1; i < host->slots; i++)
            if (host->slot_free_at[i] < *slot)
                slot = &host->slot_free_at[i];
        *binary = *slot = fmax(*slot, now) + seconds;
    }
    return fmax(now, *binary);
}

static uint64_t task_of(const struct work *work) {
    return work->message.envelope->task->id;
}

static void drop_work(struct host *host, size_t index) {
    message_free(&host->works[index].message);
    envelope_free(host->works[index].result);
    ARRAY_REMOVE(host->works, host->work_count, index);
}

static void drop_task(struct host *host, uint64_t task, bool finished) {
    for (size_t i = host->work_count; i-- > 0;)
        if (task_of(&host->works[i]) == task && host->works[i].finished == finished)
            drop_work(host, i);
}

void host_kill(struct world *world, struct host *host, double seconds) {
    while (host->work_count > 0)
        drop_work(host, host->work_count - 1);
    host->life++;
    host->connection++;
    host->known = host->draining = false;
    host->absent_to = world->now + seconds;
}

static void take_task(struct world *world, struct host *host, struct message *message) {
    for (size_t i = 0; i < host->work_count; i++)
        if (task_of(&host->works[i]) == message->envelope->task->id)
            return;
    struct work *work = ARRAY_APPEND(host->works, host->work_count);
    *work = (struct work){*message, (size_t)(message->envelope->task->card[0] - '0')};
    *message = (struct message){0};
    bowl_run(world, host, work);
}

static void take_pulse(struct host *host, const Wire__Pulse *pulse) {
    if (host->known && !pulse->known)
        host->heartbeat_at = 0;
    host->known = pulse->known;
    for (size_t i = 0; i < pulse->n_revoked_tasks; i++)
        drop_task(host, pulse->revoked_tasks[i], false);
}

void host_receive(struct world *world, size_t index, struct message *message) {
    struct host *host = &world->hosts[index];
    const Wire__Envelope *envelope = message->envelope;
    REQUIRE(world, envelope->body_case != WIRE__ENVELOPE__BODY_REFUSAL);
    if (envelope->body_case == WIRE__ENVELOPE__BODY_TASK)
        take_task(world, host, message);
    else if (envelope->body_case == WIRE__ENVELOPE__BODY_PULSE)
        take_pulse(host, envelope->pulse);
    else if (envelope->body_case == WIRE__ENVELOPE__BODY_SURVEY)
        bowl_offer(world, index, envelope->survey);
    else
        drop_task(host, envelope->ack->task, true);
    message_free(message);
}

static void send_hello(struct world *world, size_t index) {
    const struct host *host = &world->hosts[index];
    char id[32], name[32];
    snprintf(id, sizeof id, "%zu.%u", index, host->life);
    snprintf(name, sizeof name, "%zu", index);
    Wire__Card cards[SIM_MAX_CARDS], *pointers[SIM_MAX_CARDS];
    for (size_t i = 0; i < host->card_count; i++) {
        pointers[i] = &cards[i];
        wire__card__init(&cards[i]);
        cards[i].uuid = uuids[i];
        cards[i].backend = "cpu";
        cards[i].name = cards[i].model = "Simulated card";
        cards[i].driver = uuids[host->driver];
    }
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.worker = id;
    hello.host = name;
    hello.compile_slots = host->slots;
    hello.has_checks = !host->old;
    hello.checks = CHECKS_CURRENT;
    hello.cards = pointers;
    hello.n_cards = host->card_count;
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_HELLO;
    envelope.hello = &hello;
    world_send(world, index, true, &envelope);
}

static void send_heartbeat(struct world *world, size_t index) {
    struct host *host = &world->hosts[index];
    if (!host->known)
        send_hello(world, index);
    Wire__CardState states[SIM_MAX_CARDS], *pointers[SIM_MAX_CARDS];
    for (size_t i = 0; i < host->card_count; i++) {
        pointers[i] = &states[i];
        wire__card_state__init(&states[i]);
        states[i].uuid = uuids[i];
        states[i].state = "ready";
    }
    Wire__Heartbeat heartbeat = WIRE__HEARTBEAT__INIT;
    heartbeat.cards = pointers;
    heartbeat.n_cards = host->card_count;
    heartbeat.has_draining = heartbeat.draining = host->draining;
    for (size_t i = 0; i < host->work_count; i++)
        *ARRAY_APPEND(heartbeat.tasks, heartbeat.n_tasks) = task_of(&host->works[i]);
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_HEARTBEAT;
    envelope.heartbeat = &heartbeat;
    world_send(world, index, true, &envelope);
    free(heartbeat.tasks);
    host->heartbeat_at = world->now + (host->known ? 1 : 0.25);
}

static void give_back(struct work *work) {
    Wire__Result result = WIRE__RESULT__INIT;
    result.task = task_of(work);
    result.returned = "the worker is draining";
    Wire__Envelope envelope = *work->result;
    envelope.result = &result;
    envelope_free(work->result);
    work->result = envelope_copy(&envelope);
    work->finished = true;
}

/* As the real worker does, a card takes the oldest task whose binaries are ready. */
static double advance_card(struct world *world, struct host *host, size_t card) {
    struct work *next = NULL;
    for (size_t i = 0; i < host->work_count; i++) {
        struct work *work = &host->works[i];
        if (work->card != card || work->finished)
            continue;
        if (work->done_at > world->now)
            return work->done_at;
        if (work->done_at > 0)
            work->finished = true;
        else if (host->draining)
            give_back(work);
        else if (!next || fmax(work->ready_at, world->now) < next->ready_at)
            next = work;
    }
    if (!next || next->ready_at > world->now)
        return next ? next->ready_at : INFINITY;
    if (!next->poisonous)
        return next->done_at = world->now + next->seconds;
    world->poisonings++;
    host_kill(world, host, RESTART_SECONDS);
    return host->absent_to;
}

static void leave(struct world *world, size_t index) {
    Wire__Goodbye goodbye = WIRE__GOODBYE__INIT;
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_GOODBYE;
    envelope.goodbye = &goodbye;
    world_send(world, index, true, &envelope);
    host_kill(world, &world->hosts[index], RESTART_SECONDS);
}

double host_advance(struct world *world, size_t index) {
    struct host *host = &world->hosts[index];
    double next = INFINITY;
    if (host->draining && host->work_count == 0)
        leave(world, index);
    for (size_t i = 0; i < host->card_count && world->now >= host->frozen_to; i++)
        next = fmin(next, advance_card(world, host, i));
    if (world->now < fmax(host->absent_to, host->frozen_to))
        return fmax(host->absent_to, host->frozen_to);
    if (world->now >= host->heartbeat_at)
        send_heartbeat(world, index);
    for (size_t i = 0; host->known && i < host->work_count; i++) {
        struct work *work = &host->works[i];
        if (work->finished && world->now >= work->resend_at) {
            world_send(world, index, true, work->result);
            work->resend_at = world->now + RESEND_SECONDS;
        }
    }
    return fmin(next, host->heartbeat_at);
}
