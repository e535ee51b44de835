/* A job in its environment: how each cell ended, and what the database knows when it starts. */
#pragma once

#include "common/kernel/config.h"
#include "common/kernel/stock.h"
#include "common/kernel/trial.h"

struct job_binding {
    int64_t campaign, job;
    const char *fingerprint;
    json_t *environment;
    const char *stock; /* a hash of what else decides stock's times; NULL if it is not timed */
};

/* A cell's winner or its failure, or neither while it is open. A time of 0 is unknown. */
struct cell_outcome {
    int64_t job_id, environment_id, cell_id;
    const char *failure;

    /* What a recheck made of the release's entry: "same", "slower", "invalid", or NULL. */
    const char *verdict;
    double before_us, after_us;

    /* The winner, and the other columns of `decisions`. */
    struct config *config, *default_config;
    int64_t task_id, ragged_batch, binaries;
    int64_t checks; /* `enum trial_check` bits; 0 from a worker of 0.1.0 */
    const char *origin, *specialisation, *vendor_note, *reference;
    double time_us, low_us, high_us, error, eager_us;
    double default_us, default_eager_us, shipped_us, current_us, vendor_us;
    struct stock_times stock;
    json_t *notes;
    bool complete, reused;
};

/* A config gave a wrong result on a cell. */
struct wrong_config {
    int64_t task_id, job_id, environment_id, cell_id;
    struct config *config;
    bool final;
    bool confirmed; /* another config was right there, so the card and the reference are sound */
    const char *message;
};

/* An entry for one of the job's problems, in the release that it rechecks or else the current. */
struct released_entry {
    int64_t problem_id, batch;
    int64_t cell_id; /* need not be among the job's cells */
    struct config *config;
    double time_us, high_us; /* 0 for an imported entry */
};

/* An entry that is current for the job's kernel and device model, on any problem. */
struct earlier_winner {
    json_t *problem; /* on the first of a problem's entries only; the others follow it */
    int64_t batch;
    struct config *config;
};

/* The stored explore trials of one config. */
struct past_config {
    struct config *config;
    struct past_trial *trials;
    size_t trial_count;
};

struct job_history {
    int64_t job, environment;
    struct status_count {
        const char *status;
        int64_t trials;
        int64_t of_configs; /* leaves out the vendor's library */
    } * counts;
    struct released_entry *entries;
    struct cell_outcome *outcomes;
    struct earlier_winner *winners;
    struct wrong_config *wrongs; /* the job's own, and the confirmed ones of its environment */
    struct past_config *configs; /* the oldest first */
    size_t status_count, entry_count, outcome_count, winner_count, wrong_count, config_count;
};
