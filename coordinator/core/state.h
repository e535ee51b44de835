/* The core's data, without behaviour: first the fleet, then the work, then the leases that join
 * the two. All of it can be rebuilt from the database and the workers. */
#pragma once

#include "common/base/memory.h"
#include "common/kernel/kernel.h"
#include "coordinator/core/step.h"
#include "coordinator/search/search.h"

#include <string.h>

enum {
    TASK_MAX_PROBES = 4,
    PACE_READINGS = 3,
    PACE_CELLS = 3,
    NEARBY_WINNERS = 2,
};

enum pace {
    PACE_TRUSTED,
    PACE_UNKNOWN, /* not yet compared with a peer */
    PACE_SUSPECT,
    PACE_SLOW,
};

/* What one card has answered about one job, and whether it may work on it. */
struct assignment {
    struct job *job;
    double ask_at;                      /* when the next survey is due */
    char *refusal;                      /* why it cannot serve, or why its last task came back */
    bool refused;                       /* it has never served, so waiting is unlikely to help */
    json_t *environment;                /* NULL until it offers */
    const char *backend, *device_model; /* of that environment */
    char fingerprint[HASH_TEXT_SIZE];
    bool doubted; /* its runner may have restarted in another environment, so it is asked again */
    unsigned returns; /* tasks that it has given back in a row */

    enum pace pace;
    double readings[PACE_READINGS]; /* mean log time of the calibration cells, newest first */
    size_t reading_count;
    double read_at;
    bool calibrating;
    bool unreadable; /* the calibration config does not run there */

    bool usable;      /* may be given the job's work now */
    size_t rank;      /* among the usable cards */
    size_t next_turn; /* in the job's `turns`; 0 before its first final */
};

struct card {
    struct worker *worker;
    const char *uuid, *backend, *model, *name, *driver;
    bool simulated;
    char *state, *reason, *throttle; /* these and the figures are from its last heartbeat */
    double clock_mhz, temperature_c, power_w;
    json_t *toolchain; /* from its offers; NULL before the first */
    bool ready;
    bool building;   /* its driver is compiling */
    bool drained;    /* by an operator, until they bring it back */
    double slowdown; /* against its peers; 0 unless flagged */
    struct assignment *assignments;
    size_t assignment_count;
    struct lease **leases;
    size_t lease_count;
    double queued_seconds;
    size_t recent_trials;
};

struct worker {
    const char *id, *host, *pool, *key_name, *software;
    struct arena memory; /* the constant strings of the worker and its cards */
    struct peer peer;
    unsigned compile_slots;
    bool current; /* it runs all of today's checks, which a worker of 0.1.0 does not */
    struct card *cards;
    size_t card_count;
    double seen_at, stored_at;
    bool draining, drain_requested;
    bool replaced; /* a later worker holds one of its cards */
    bool changed;  /* since it was stored */
    uint64_t *revoked;
    size_t revoked_count;
    double backlog_seconds; /* for each card: cells that wait for binaries held here */
};

/* A config that takes part in finals. It need not lie in the space. */
struct candidate {
    struct config *config;
    unsigned wins;   /* cells that have it as their winner */
    unsigned faults; /* crashes and hangs since it last ran well */
    bool wrong;      /* on some cell, so it may win none */
};

/* How often work was lost with its worker. */
struct losses {
    unsigned shared; /* beside other tasks, any of which may be to blame */
    unsigned alone;
};

/* A worker that has, or is compiling, the binaries of a probe. */
struct holder {
    struct worker *worker;
    bool compiled;
};

/* One proposal of the search on its way through the cells of its group. */
struct probe {
    struct search_proposal proposal;
    struct config *config;
    bool *waiting; /* for each series of the group: not yet leased */
    size_t waiting_cells;
    struct holder *holders;
    size_t holder_count;
    size_t lease_count;
    double leased_at; /* first, since it was last free of leases */
    struct losses losses;
    bool restored; /* from stored trials, so the search does not wait for it */
    bool checked, wrong;
    bool hopeless; /* nothing more of it will be leased */
};

enum cell_state {
    CELL_OPEN, /* waits for the search */
    CELL_DUE,  /* waits for a card to run its final */
    CELL_LEASED,
    CELL_DECIDED,
    CELL_FAILED,
};

struct cell {
    int64_t id, batch;
    size_t problem;
    enum cell_state state;
    bool reused;

    const char *specialisation;
    unsigned binaries;
    json_t *notes;
    struct candidate *fallback; /* the default */
    struct candidate *shipped, *current, *winner;
    double current_us, current_high_us; /* as published; 0 for an imported entry */
    const char *verdict;                /* of a recheck, as in `struct cell_outcome` */
    double before_us, after_us;
    struct config *nearby[NEARBY_WINNERS]; /* earlier winners of the most similar problems */

    bool searched;
    size_t search_index, group, series;
    double default_us, winner_us;
    char *failure; /* the latest */

    struct candidate **beaten; /* failed here; not tried again */
    size_t beaten_count;
    unsigned rounds;  /* of new finalists, after those before them had failed */
    unsigned retakes; /* after a crash or a hang */
    bool rematch;     /* a close final is run again with more samples */
    bool outrun;      /* the search has found a new leader since its final was leased */
    bool default_wrong;
    struct losses losses;
};

struct problem {
    int64_t id;
    json_t *values;
    const char *text;
    const char *released_text;     /* as a worker of 0.1.0 knows it */
    size_t first_cell, cell_count; /* by ascending batch */
    int64_t *keys;                 /* every batch size that its file will hold */
    size_t key_count;
};

/* The cells of one problem in one group, by ascending batch: the least that a task takes. */
struct series {
    size_t *cells;
    size_t cell_count;
};

/* The cells that share a specialisation, and so the binaries of a config. */
struct group {
    const char *specialisation;
    unsigned binaries;
    struct series *series;
    size_t series_count;
    size_t cell_count;
};

/* Only phase.c changes it. */
enum job_phase {
    JOB_SURVEY,
    JOB_LOADING,
    JOB_RECHECK,
    JOB_EXPLORE,
    JOB_FINAL,
    JOB_DONE,
};

struct job {
    struct campaign *campaign;
    int64_t id;
    enum job_phase phase;
    double phase_began;
    /* Of exploring, without what is spent only once on a cell or a binary. */
    double steady_seconds, steady_trials;
    double phase_seconds; /* of cards, on its tasks or waiting for their compiles */
    struct arena memory;  /* the texts, JSON and configs that last as long as the job */
    struct kernel *kernel;
    bool built_in;
    bool more_environments;       /* of a recheck: its command has another one to check */
    struct kernel *released;      /* the same in 0.1.0; NULL unless it has changed since */
    const char *released_refusal; /* why that one cannot run these problems */
    json_t *space;
    struct problem *problems;
    size_t problem_count;
    struct cell *cells;
    size_t cell_count;
    GHashTable *cell_by_id;
    size_t cells_in[CELL_FAILED + 1];

    /* Before the survey these are of the last binding, which must be kept only if `pinned`. */
    json_t *environment;
    char fingerprint[HASH_TEXT_SIZE];
    bool pinned;
    int64_t environment_id;
    struct card *surveyor; /* asked for the cells' plans */
    struct kernel_rules *rules;

    GHashTable *candidates; /* by the text of their config */

    struct search *search;
    size_t *searched; /* the cell of each search index */
    size_t searched_count;
    struct group *groups;
    size_t group_count;
    struct probe **probes;
    size_t probe_count;
    enum search_step last_step;
    bool starved; /* a card ran short of work after the last proposal */
    bool cut_short;

    size_t *turns; /* cells in the order of their finals */
    size_t finals_run;

    size_t pace_cells[PACE_CELLS];
    size_t pace_cell_count;
    size_t usable_cards, usable_hosts, usable_slots;
    size_t current_cards; /* usable, and of a current worker */

    /* Running estimates. */
    double trial_seconds, final_seconds, compile_seconds;
    unsigned trial_readings, final_readings, compile_readings;
    double granted_seconds;
    size_t trials;
    size_t failures[TRIAL_SKIPPED]; /* by status */
};

struct campaign {
    int64_t id, resumes;
    struct campaign_request request;
    struct arena memory; /* its strings */
    char **serve_flags;
    size_t serve_flag_count;
    char *device_model;
    double priority;
    double usage; /* recent card seconds, over the priority */
    double began, deadline;
    struct job **jobs;
    size_t job_count;
    json_t *progress;    /* as last stored */
    GHashTable *seconds; /* where its time went: a double for the name of each part */
    double reported_at, charted_at;
};

/* One trial that a task asks for. */
struct order {
    size_t cell;
    int64_t batch;
    struct probe *probe;         /* in explore */
    struct candidate *candidate; /* otherwise; neither means the vendor's library */
    const char *baseline;        /* in place of that library; see stock.h */
    struct search_race race;
    bool check, eager;
};

enum lease_kind {
    LEASE_EXPLORE,
    LEASE_FINAL,
    LEASE_CALIBRATION,
};

struct lease {
    uint64_t id;
    enum lease_kind kind;
    struct job *job;
    struct card *card;
    struct order *orders;
    size_t order_count;
    struct probe *probes[TASK_MAX_PROBES];
    size_t probe_count;
    unsigned new_binaries; /* that its host must compile first */
    bool alone;            /* its worker gets nothing else meanwhile */
    double seconds;        /* estimated */
    double renewed_at;
    Wire__Envelope *result; /* held until its card is known to keep pace */
    double result_at;
};

/* What a job did with a card's free room. */
enum grant {
    GRANT_NONE,
    GRANT_MADE,
    GRANT_NEEDS_IDLE_WORKER,
};

struct core {
    struct core_settings settings;
    uint64_t next_task;
    double now, ticked_at;
    struct actions *actions; /* of the step under way */
    struct worker **workers;
    size_t worker_count;
    json_t *drained; /* {host: {uuid: true}}, also of cards that are not connected; may be NULL */
    struct campaign **campaigns;
    size_t campaign_count;
    size_t lease_count;
    double horizon;          /* seconds of work to queue on a card */
    unsigned proposals_left; /* in this tick */
    bool tick_again, stopping;
};
