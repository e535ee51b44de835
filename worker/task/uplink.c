#include "worker/task/uplink.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/version.h"
#include "common/kernel/trial.h"
#include "worker/task/task.h"

#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const double HEARTBEAT_SECONDS = 1;
static const double HELLO_SECONDS = 0.25;
static const double SILENCE_SECONDS = 10;
/* A proxy may hold a connection open with nothing behind it, and TCP would never notice. */
static const double RENEW_SECONDS = 30;
/* Doubles, so that a slow database is not buried under copies. */
static const double RESEND_SECONDS = 2, RESEND_MAX_SECONDS = 16;

struct parcel {
    struct task *task;
    double due, interval;
};

struct uplink {
    const struct worker_settings *settings;
    const struct device *devices;
    size_t device_count;
    struct link *link;
    char id[17];
    char host[256];
    bool known, connected, silence_logged;
    double heard_at, heartbeat_at, renewed_at;
    struct parcel *outbox;
    size_t outbox_count;
};

struct uplink *uplink_open(const struct worker_settings *settings, const struct device *devices,
                           size_t device_count, struct error *error) {
    struct link *link = link_open(settings->coordinator, settings->key_file, error);
    if (!link)
        return NULL;
    struct uplink *uplink = xcalloc(1, sizeof *uplink);
    *uplink = (struct uplink){.settings = settings,
                              .devices = devices,
                              .device_count = device_count,
                              .link = link,
                              .heard_at = clock_now()};
    uint64_t random;
    randombytes_buf(&random, sizeof random);
    snprintf(uplink->id, sizeof uplink->id, "%016" PRIx64, random);
    if (settings->host_name)
        snprintf(uplink->host, sizeof uplink->host, "%s", settings->host_name);
    else if (gethostname(uplink->host, sizeof uplink->host - 1) != 0)
        strcpy(uplink->host, "localhost");
    return uplink;
}

void uplink_send(struct uplink *uplink, Wire__Envelope *envelope) {
    link_send(uplink->link, envelope);
}

static bool send_result(struct uplink *uplink, const struct task *task) {
    Wire__Result result = WIRE__RESULT__INIT;
    result.task = task->wire->id;
    result.returned = task->returned;
    result.environment_json = task->environment;
    result.n_trials = task->returned ? 0 : task->wire->n_orders;
    result.trials = xcalloc(result.n_trials + 1, sizeof *result.trials);
    for (size_t i = 0; i < result.n_trials; i++)
        result.trials[i] = &task->orders[i].trial;
    Wire__Result__SecondsEntry entries[PHASES], *pointers[PHASES];
    LEDGER_TO_WIRE(task->seconds, result, entries, pointers, wire__result__seconds_entry__init);
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_RESULT;
    envelope.result = &result;
    bool sent = link_send(uplink->link, &envelope);
    free(result.trials);
    return sent;
}

void uplink_close(struct uplink *uplink) {
    if (!uplink)
        return;
    for (size_t i = 0; i < uplink->outbox_count; i++) {
        send_result(uplink, uplink->outbox[i].task);
        task_free(uplink->outbox[i].task);
    }
    Wire__Goodbye goodbye = WIRE__GOODBYE__INIT;
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_GOODBYE;
    envelope.goodbye = &goodbye;
    uplink_send(uplink, &envelope);
    link_close(uplink->link);
    free(uplink->outbox);
    free(uplink);
}

zmq_pollitem_t uplink_poll_item(const struct uplink *uplink) {
    return link_poll_item(uplink->link);
}

static struct parcel *find_parcel(const struct uplink *uplink, uint64_t task) {
    for (size_t i = 0; i < uplink->outbox_count; i++)
        if (uplink->outbox[i].task->wire->id == task)
            return &uplink->outbox[i];
    return NULL;
}

static void take_ack(struct uplink *uplink, const Wire__Ack *ack) {
    struct parcel *parcel = find_parcel(uplink, ack->task);
    if (!parcel)
        return;
    log_debug("acknowledged task=%" PRIu64 " trials=%zu stored=%s", ack->task,
              parcel->task->returned ? 0 : parcel->task->wire->n_orders,
              ack->stored ? "true" : "false");
    task_free(parcel->task);
    size_t after = --uplink->outbox_count - (size_t)(parcel - uplink->outbox);
    memmove(parcel, parcel + 1, after * sizeof *parcel);
}

static void take_pulse(struct uplink *uplink, const Wire__Pulse *pulse) {
    if (pulse->known && !uplink->connected) {
        log_info("connected to %s as %s", uplink->settings->coordinator, uplink->id);
        for (size_t i = 0; i < uplink->outbox_count; i++)
            uplink->outbox[i] = (struct parcel){uplink->outbox[i].task, 0, RESEND_SECONDS};
    }
    if (uplink->known && !pulse->known)
        uplink_report_change(uplink);
    uplink->known = uplink->connected = pulse->known;
    uplink->heard_at = clock_now();
    uplink->silence_logged = false;
}

bool uplink_receive(struct uplink *uplink, struct message *message) {
    while (link_receive(uplink->link, message)) {
        const Wire__Envelope *envelope = message->envelope;
        switch (envelope->body_case) {
        case WIRE__ENVELOPE__BODY_PULSE:
            take_pulse(uplink, envelope->pulse);
            return true;
        case WIRE__ENVELOPE__BODY_SURVEY:
        case WIRE__ENVELOPE__BODY_TASK:
        case WIRE__ENVELOPE__BODY_REFUSAL:
            return true;
        case WIRE__ENVELOPE__BODY_ACK:
            take_ack(uplink, envelope->ack);
            break;
        default:
            break;
        }
        message_free(message);
    }
    return false;
}

void uplink_deliver(struct uplink *uplink, struct task *task) {
    *ARRAY_APPEND(uplink->outbox, uplink->outbox_count) = (struct parcel){task, 0, RESEND_SECONDS};
}

bool uplink_holds(const struct uplink *uplink, uint64_t task) {
    return find_parcel(uplink, task) != NULL;
}

size_t uplink_undelivered(const struct uplink *uplink) {
    return uplink->outbox_count;
}

void uplink_report_change(struct uplink *uplink) {
    uplink->heartbeat_at = 0;
}

bool uplink_heartbeat_due(const struct uplink *uplink) {
    return clock_now() >= uplink->heartbeat_at;
}

static char *or_null(const char *text) {
    return text && *text ? (char *)text : NULL;
}

static bool send_hello(struct uplink *uplink) {
    Wire__Card *cards = xcalloc(uplink->device_count, sizeof *cards);
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.worker = uplink->id;
    hello.host = uplink->host;
    hello.pool = or_null(uplink->settings->pool);
    hello.compile_slots = uplink->settings->compile_slots;
    hello.software = TUNEFLEET_VERSION;
    hello.has_checks = true;
    hello.checks = CHECKS_CURRENT;
    for (size_t i = 0; i < uplink->device_count; i++) {
        const struct device *device = &uplink->devices[i];
        Wire__Card *card = *ARRAY_APPEND(hello.cards, hello.n_cards) = &cards[i];
        wire__card__init(card);
        card->uuid = (char *)device->uuid;
        card->backend = (char *)device->backend;
        card->name = (char *)device->name;
        card->model = (char *)device->model;
        card->pci_id = or_null(device->pci_id);
        card->driver = or_null(device->driver);
        card->has_simulated = card->simulated = device->simulated;
    }
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_HELLO;
    envelope.hello = &hello;
    bool sent = link_send(uplink->link, &envelope);
    free(hello.cards);
    free(cards);
    return sent;
}

void uplink_send_heartbeat(struct uplink *uplink, Wire__Heartbeat *heartbeat) {
    for (size_t i = 0; i < uplink->outbox_count; i++)
        *ARRAY_APPEND(heartbeat->tasks, heartbeat->n_tasks) = uplink->outbox[i].task->wire->id;
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_HEARTBEAT;
    envelope.heartbeat = heartbeat;
    /* While there is no connection it stays due, so that a new one is used at once. */
    if ((uplink->known || send_hello(uplink)) && link_send(uplink->link, &envelope))
        uplink->heartbeat_at = clock_now() + (uplink->known ? HEARTBEAT_SECONDS : HELLO_SECONDS);
}

bool uplink_advance(struct uplink *uplink, struct error *error) {
    double now = clock_now();
    for (size_t i = 0; uplink->known && i < uplink->outbox_count; i++) {
        struct parcel *parcel = &uplink->outbox[i];
        if (now < parcel->due)
            continue;
        if (!send_result(uplink, parcel->task))
            break;
        parcel->due = now + parcel->interval;
        parcel->interval = fmin(2 * parcel->interval, RESEND_MAX_SECONDS);
    }
    if (uplink->connected && now - uplink->heard_at < 2 * HEARTBEAT_SECONDS)
        return true;
    const char *denial = link_denial(uplink->link);
    if (denial)
        return error_set(error, ERROR_DENIED, "%s", denial);
    if (now - fmax(uplink->heard_at, uplink->renewed_at) > RENEW_SECONDS) {
        link_renew(uplink->link);
        uplink->renewed_at = now;
    }
    if (now - uplink->heard_at > SILENCE_SECONDS && !uplink->silence_logged) {
        log_info("no answer from the coordinator at %s; still trying",
                 uplink->settings->coordinator);
        uplink->silence_logged = true;
        uplink->connected = false;
    }
    return true;
}

bool uplink_connected(const struct uplink *uplink) {
    return uplink->connected;
}
