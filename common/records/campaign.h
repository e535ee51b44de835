/* Campaigns as they pass between the coordinator's core and the database. Like all records of this
 * folder they own nothing: what they point to lives in an arena. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* What may change while a campaign runs. */
struct campaign_limits {
    int64_t id;
    int64_t resumes; /* a change makes the coordinator load the campaign afresh */
    double priority;
    bool limited;
    double seconds_allowed; /* from now, if it is `limited` */
};

/* The campaigns that should run, and the workers and cards that should drain. */
struct roster {
    struct campaign_limits *campaigns;
    size_t campaign_count;
    struct roster_worker {
        const char *id;
    } * drain;
    size_t drain_count;
    struct roster_card {
        const char *host, *uuid;
    } * drained;
    size_t drained_count;
};

struct stored_cell {
    int64_t id, batch, problem_id;
    json_t *problem; /* on the problem's first cell only */
};

struct stored_job {
    int64_t id;
    bool built_in;
    json_t *files, *space;
    json_t *environment; /* NULL until the job has been bound to one */
    const char *fingerprint;
    bool pinned;               /* to that environment */
    struct stored_cell *cells; /* by problem, then by batch size */
    size_t cell_count;
};

/* What was asked for when the campaign was submitted. */
struct campaign_request {
    const char *pool, *device, *strategy;
    bool recheck;
    bool followed; /* by a local `tune`, which has started a worker of its own */
    int64_t seed, budget;
    json_t *serve_flags; /* the user's that bear on what stock runs; may be NULL */
    json_t *traffic;     /* [{"M", "steps"}]; may be NULL */

    /* Of a recheck. */
    double threshold;        /* the share by which an entry may be slower; 0: the usual */
    const char *environment; /* a host, driver or toolchain version that its cards must have */
    json_t *checked; /* the fingerprints that its command has checked; NULL: it checks only one */
};

struct stored_campaign {
    struct campaign_limits limits;
    struct campaign_request request;
    json_t *progress; /* the document that `status --json` shows */
    struct stored_job *jobs;
    size_t job_count;
};

struct progress_record {
    int64_t campaign, resumes;
    json_t *progress;
    bool chart; /* also add a point to the campaign's chart */
};

struct campaign_end {
    int64_t campaign;
    int64_t resumes;   /* -1: however often it has been resumed */
    const char *state; /* "done", "partial" or "failed" */
    const char *message;
};
