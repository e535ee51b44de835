/* The coordinator's decisions. Events and a time go in, actions come out; nothing here does I/O.
 *
 * The caller commits the records of all pending actions in one transaction, and only then sends
 * their messages. If that fails, it frees the core and builds a new one from the database. */
#pragma once

#include "common/kernel/trial.h"
#include "proto/transport.h"

#include <jansson.h>

/* db/queue.h describes the JSON of the roster and a campaign, and db/jobs.h that of a history. */
enum event_kind {
    EVENT_TICK,     /* after each batch of other events, and when `core_next_tick` has come */
    EVENT_MESSAGE,  /* from a worker */
    EVENT_ROSTER,   /* which campaigns should run and which workers should drain */
    EVENT_CAMPAIGN, /* answers ACTION_LOAD, before the next roster */
    EVENT_HISTORY,  /* answers ACTION_BIND */
    EVENT_STOP,     /* grant no more leases */
};

/* All of it is borrowed for the step. */
struct event {
    enum event_kind kind;
    double now;
    const struct message *message;
    json_t *data;
    const struct past_trial *trials; /* of a history, with those of one config together */
    size_t trial_count;
    double database_seconds, search_seconds; /* of a tick: the caller's time since the last */
};

/* db/queue.h, db/fleet.h and db/jobs.h describe each kind's `record`. */
enum action_kind {
    ACTION_SEND,
    ACTION_ACK_IF_STORED, /* send the Ack, with `stored` set if the task's result is on record */
    ACTION_WORKER,
    ACTION_LEASE,
    ACTION_LEASE_END, /* with trials if its state is "done" */
    ACTION_OUTCOME,   /* a cell's decision or failure; replaces any earlier one */
    ACTION_PROGRESS,
    ACTION_FINISH,
    ACTION_LOAD,
    ACTION_BIND,
    ACTION_LOG, /* {"warning": bool, "text"} */
};

/* What one trial of a Result was run on. */
struct trial_subject {
    int64_t cell;
    int64_t batch;
    json_t *config;           /* a string of canonical JSON; NULL for the vendor's library */
    enum trial_status status; /* as the core took it */
};

struct action {
    enum action_kind kind;
    json_t *record;
    struct peer *peer;
    Wire__Envelope *envelope;       /* to send, or the Result to store */
    struct trial_subject *subjects; /* one for each trial of that Result */
};

/* Starts zeroed, and owns its items. */
struct actions {
    struct action *items;
    size_t count;
};

void actions_clear(struct actions *actions);

struct core_settings {
    uint64_t first_task;  /* above every task id ever granted */
    double lease_seconds; /* a worker that is silent for this long has lost its tasks */
};

struct core;

struct core *core_new(const struct core_settings *settings);
void core_free(struct core *core);
/* Appends to `actions`. */
void core_step(struct core *core, const struct event *event, struct actions *actions);
double core_next_tick(const struct core *core);
size_t core_lease_count(const struct core *core);
