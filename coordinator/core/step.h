/* What goes into a step of the core, and what comes out. */
#pragma once

#include "common/records/campaign.h"
#include "common/records/fleet.h"
#include "common/records/job.h"
#include "proto/transport.h"

struct core_settings {
    uint64_t first_task;  /* above every task id ever granted */
    double lease_seconds; /* a worker that is silent for this long has lost its tasks */
};

enum event_kind {
    EVENT_TICK,    /* after each batch of other events, and when `core_next_tick` has come */
    EVENT_MESSAGE, /* from a worker */
    EVENT_ROSTER,
    EVENT_CAMPAIGN, /* answers ACTION_LOAD, before the next roster */
    EVENT_HISTORY,  /* answers ACTION_BIND */
    EVENT_STOP,     /* grant no more leases */
};

/* The member that is named like the kind is set. It is borrowed for the step. */
struct event {
    enum event_kind kind;
    double now;
    union {
        struct {
            double database_seconds, search_seconds; /* the caller's time since the last tick */
        } tick;
        const struct message *message;
        const struct roster *roster;
        const struct stored_campaign *campaign;
        const struct job_history *history;
    };
};

enum action_kind {
    ACTION_SEND,
    ACTION_LOG,
    /* These are records for one transaction. */
    ACTION_WORKER,
    ACTION_LEASE,
    ACTION_LEASE_END,
    ACTION_WRONG,
    ACTION_OUTCOME, /* replaces the cell's earlier one */
    ACTION_PROGRESS,
    /* These follow that transaction. */
    ACTION_FINISH,
    ACTION_LOAD,
    ACTION_BIND,
};

/* What one trial of a Result was run on. */
struct trial_subject {
    int64_t cell, batch;
    struct config *config;    /* NULL for the vendor's library */
    enum trial_status status; /* as the core took it */
    bool of_stock;            /* kept with the decision, and not as a trial */
};

struct lease_end {
    struct task_record task;
    const Wire__Result *result;           /* NULL unless the task is done */
    const struct trial_subject *subjects; /* one for each of its trials */
};

/* The member that is named like the kind is set. */
struct action {
    enum action_kind kind;
    union {
        struct {
            struct peer peer;
            Wire__Envelope *envelope;
            bool ask_if_stored; /* it is an Ack, whose `stored` only the database knows */
        } send;
        struct {
            bool warning;
            const char *text;
        } log;
        struct worker_record worker;
        struct task_record lease;
        struct lease_end lease_end;
        struct wrong_config wrong;
        struct cell_outcome outcome;
        struct progress_record progress;
        struct campaign_end finish;
        int64_t load; /* a campaign's id */
        struct job_binding bind;
    };
};

/* Starts zeroed. */
struct actions {
    struct action *items;
    size_t count;
    struct arena memory; /* all that they point to */
};

void actions_clear(struct actions *actions);
