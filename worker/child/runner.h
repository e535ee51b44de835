/* One runner process (docs/runners.md): pinned to a card, without our secrets, under deadlines. */
#pragma once

#include "worker/device/device.h"

#include <jansson.h>
#include <poll.h>

enum runner_kind {
    RUNNER_NATIVE,
    RUNNER_TRITON,
    RUNNER_KINDS,
};

enum runner_role {
    RUNNER_MEASURE,
    RUNNER_COMPILE, /* runs at a lower priority */
};

struct runner_settings {
    const char *python;   /* NULL: python3 in PATH */
    const char *vllm;     /* NULL: the installed one */
    const char *cache;    /* a folder for the runner's helper files */
    double start_seconds; /* until `open` is answered */
    double build_seconds; /* for a candidate that the driver compiles as it is loaded */
};

struct runner;

/* From a manifest's "runner". */
enum runner_kind runner_kind_named(const char *name);
/* Starts the process and sends `open`, without waiting: requests may follow at once. */
struct runner *runner_start(const struct runner_settings *settings, enum runner_kind kind,
                            enum runner_role role, const struct device *device,
                            struct error *error);
/* Only sends SIGKILL, so that many runners can die at the same time. Accepts NULL. */
void runner_kill(struct runner *runner);
/* Kills the process, waits for it and frees the runner. Accepts NULL. */
void runner_stop(struct runner *runner);

enum runner_event {
    RUNNER_QUIET,
    RUNNER_ANSWERED,
    /* After these three the runner is only good for `runner_stop`. */
    RUNNER_REFUSED, /* `open` failed */
    RUNNER_DIED,
    RUNNER_TIMED_OUT,
};

enum {
    RUNNER_WATCHES = 3
};

/* Takes over `request`; one at a time. Its `seconds` count from when the runner is open. Each
 * {"running": index} replaces the deadline with `candidate_seconds` from then, or with the
 * settings' `build_seconds` if it says "building". */
void runner_send(struct runner *runner, json_t *request, double seconds, double candidate_seconds);
/* Moves the deadline of the request in progress. */
void runner_extend(struct runner *runner, double seconds);
/* What to poll. Unused entries have a negative descriptor. */
void runner_watch(const struct runner *runner, struct pollfd watches[RUNNER_WATCHES]);
/* Never waits for the runner. `*answer` is a new reference after RUNNER_ANSWERED and
 * RUNNER_REFUSED, and otherwise NULL. The last three events explain themselves in `error`. */
enum runner_event runner_advance(struct runner *runner, json_t **answer, struct error *error);
bool runner_is_open(const struct runner *runner);
/* The candidate that the last request last announced, or -1. */
int64_t runner_candidate(const struct runner *runner);
/* For how long the candidate has been building; 0 if it is not. */
double runner_building_seconds(const struct runner *runner);
/* What an open runner had to say about its tools, or NULL. */
const char *runner_warning(const struct runner *runner);

/* Resident bytes gained since the first call. Reads them at most a few times a second. */
uint64_t runner_memory_growth(struct runner *runner);
