/* A leased task: its orders, the binaries that they need, and which cell can be measured next. */
#pragma once

#include "proto/transport.h"
#include "worker/compile/binaries.h"
#include "worker/task/jobs.h"
#include "worker/task/ledger.h"

enum {
    VARIANT_MAX_BINARIES = 16
};

/* A config with the binaries that it has on some of the cells. */
struct variant {
    uint32_t config; /* UINT32_MAX for a baseline */
    struct binary *binaries[VARIANT_MAX_BINARIES];
    size_t binary_count;
    enum trial_status verdict; /* not TRIAL_OK: the fate of its remaining orders */
    char *reason;
    bool rebuilt;
};

struct order {
    const Wire__Order *wire;
    struct variant *variant; /* NULL for the vendor's library */
    Wire__Trial trial;       /* settled once it has a status */
    Wire__Health health;
    uint64_t launch; /* from the plan; 0 if it names none */
    char *twin;      /* says whose samples the trial has, unless they are its own */
    bool held_back;  /* until its twin in the same step has been timed */
    unsigned faults;
};

/* The orders of one cell, which are measured together. */
struct step {
    const Wire__Cell *cell;
    struct order **orders;
    size_t order_count;
    struct trial_work work;
    unsigned faults; /* that no candidate was blamed for */
    unsigned retakes;
};

/* The cells of one problem, by ascending batch. */
struct group {
    const char *problem_text;
    json_t *problem;
    struct step *next, *end;
};

struct task {
    struct message message;
    const Wire__Task *wire;
    char *kernel_folder;
    enum runner_kind kind;
    double tolerance;
    const struct device *device; /* once planned */
    struct binaries *binaries;
    json_t *configs, *serve_flags;
    struct order *orders;
    size_t unsettled;
    struct variant **variants;
    size_t variant_count;
    struct step *steps;
    struct group *groups;
    size_t group_count;
    bool planned, started;
    unsigned plan_faults;
    char *returned;    /* why it goes back undone */
    char *environment; /* the card's new one, if that is why */
    double seconds[PHASES];
    struct task *next;
};

/* Takes over the message. `job` is NULL for a task that will only be returned. */
struct task *task_new(struct message *message, const struct job *job, struct binaries *binaries);
void task_free(struct task *task);
/* Releases the binaries of a task that is finished or, with a reason, returned. */
void task_conclude(struct task *task, const char *returned);

json_t *task_plan_request(const struct task *task);
/* Holds the binaries that the answer names, which queues the missing ones. */
void task_plan(struct task *task, const json_t *answer, const struct device *device);
/* Fails every order that is not settled. */
void task_fail(struct task *task, enum trial_status status, const char *message);

/* Whether a baseline is among its unsettled orders. */
bool task_needs_stock(const struct task *task);
/* Fails those orders alone. */
void task_fail_stock(struct task *task, const char *message);

/* Whether none of its binaries is still to be built. */
bool task_is_compiled(const struct task *task);
/* A group whose next step can be measured now, that of `resident` (may be NULL) if possible; else
 * NULL. On the way it settles the orders whose binaries have failed. */
struct group *task_ready_group(struct task *task, const char *resident);

static inline bool order_is_settled(const struct order *order) {
    return order->trial.status != NULL;
}
static inline bool order_is_asked(const struct order *order) {
    return !order_is_settled(order) && !order->held_back;
}
/* Equal for orders of a cell that run the same code in the same way. 0 if that is not known. */
uint64_t order_program(const struct order *order);
/* `message` may be NULL. */
void task_settle(struct task *task, struct order *order, enum trial_status status,
                 const char *message);
