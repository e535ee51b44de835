/* The real core among simulated hosts, a network and a database, in virtual time. A run is a
 * function of its seed. */
#pragma once

#include "common/base/memory.h"
#include "common/base/rng.h"
#include "common/release/offer.h"
#include "coordinator/core/core.h"

enum {
    SIM_MAX_CARDS = 4,
    SIM_MAX_CELLS = 4096,
    SIM_LEASE_SECONDS = 5,
    BOWL_CONFIGS = 24,
    BOWL_DEFAULT = 9,
};

/* A task on its host, from its arrival to its Ack. */
struct work {
    struct message message;
    size_t card;
    double ready_at, seconds; /* when its binaries are compiled, and its time on the card */
    double done_at;           /* 0 before it starts */
    double resend_at;
    bool poisonous, finished;
    Wire__Envelope *result;
};

struct host {
    size_t card_count;
    unsigned slots;
    unsigned driver;  /* hosts with different ones must never share a job */
    bool old;         /* runs 0.1.0 */
    bool upgraded;    /* its runner has restarted with the next driver */
    double slowdown;  /* of its first card; 0: none */
    double absent_to; /* dead, or yet to join, before then */
    double frozen_to, cut_to;
    bool slow[SIM_MAX_CARDS]; /* as the coordinator last stored its cards */

    unsigned life, connection;
    bool known, draining;
    double heartbeat_at;
    struct work *works;
    size_t work_count;
    double *slot_free_at;
    double compiled[BOWL_CONFIGS][2]; /* when each binary is ready; 0: never asked for */
};

/* A campaign of one job, as the database would hold it. */
struct sim_campaign {
    struct stored_campaign stored;
    struct stored_job job;
    struct released_entry *entries;
    size_t entry_count;
    struct cell_outcome *outcomes; /* one for each cell */
    struct past_config *configs;
    size_t config_count;
    struct wrong_config *wrongs; /* its own, in its present environment */
    size_t wrong_count;
    int64_t trials[TRIAL_SKIPPED + 1]; /* of configs, by status */
    json_t *progress;
    const char *state, *message;
    double submit_at, deadline, finished_at;
    double card_seconds;
};

/* What a campaign is submitted with. */
struct sim_request {
    const char *strategy;
    int64_t budget, seed;
    bool recheck;
    double priority, time_limit; /* 0: the default, and none */
};

struct stored_task {
    int64_t campaign;
    size_t host;
    enum {
        TASK_LEASED,
        TASK_DONE,
        TASK_ENDED
    } state;
    bool final, calibration, on_first_card;
};

struct packet {
    double at;
    size_t host;
    unsigned connection;
    bool inbound;
    uint8_t *bytes;
    size_t length;
};

/* Chances for each message, and for each commit. */
struct weather {
    double drop, repeat, delay, crash;
    double crash_after_failure; /* right after a wrong or failed trial was committed */
};

struct world {
    uint64_t seed;
    struct rng rng;
    double now;
    struct weather weather;
    struct packet *packets;
    size_t packet_count;
    struct host *hosts;
    size_t host_count;

    struct core *core; /* NULL while the coordinator is down */
    double commit_seconds, busy_to, roster_at;
    unsigned starts, deaths_after_wrong, deaths_after_failure;

    struct arena memory;            /* of all that the database holds */
    struct sim_campaign *campaigns; /* an id is the place plus one, also for tasks and cells */
    size_t campaign_count;
    struct stored_task *tasks;
    size_t task_count;
    struct winner channel[SIM_MAX_CELLS]; /* the published entry of each cell */
    double published_at;
    int64_t decisions;

    /* Configs of the bowl with a planted flaw; -1: none. */
    int wrong, wrong_when_large, crashing, poisonous, slow_to_compile, uncompilable;
    int racing; /* the fastest of all, and wrong in one check of three */
    int absurd; /* an old host reports an impossible time for it */
    unsigned poisonings;
    double trial_seconds, compile_seconds;
};

/* Ends the process, naming the seed, unless the invariant holds. */
#define REQUIRE(world, invariant) world_require((world), (invariant), #invariant)
void world_require(const struct world *world, bool holds, const char *invariant);

struct world *world_new(uint64_t seed);
void world_free(struct world *world);
bool world_chance(struct world *world, double chance);
void world_send(struct world *world, size_t host, bool inbound, Wire__Envelope *envelope);
/* Whatever the coordinator had not committed is lost. */
void world_kill_coordinator(struct world *world, double seconds);
/* Runs until then, or until no campaign is left to run. Returns whether none is. */
bool world_run(struct world *world, double until);

/* host.c: a worker's side of the protocol. */
struct host *host_add(struct world *world, size_t cards, unsigned slots);
void host_receive(struct world *world, size_t index, struct message *message);
/* Does what is due, and gives the time of what comes next. */
double host_advance(struct world *world, size_t index);
void host_kill(struct world *world, struct host *host, double seconds);
/* When a binary will be ready, queueing its compile if the host lacks it. */
double host_compile(struct host *host, double *binary, double now, double seconds);

/* archive.c: the database, which checks the invariants of all that is committed to it. */
struct sim_campaign *archive_submit(struct world *world, struct sim_request request,
                                    struct stored_job job);
void archive_resume(struct sim_campaign *campaign);
void archive_reset(struct world *world);
/* Steps the core with the roster. */
void archive_send_roster(struct world *world, struct actions *actions);
/* Gives a bit for each `enum trial_status` that a config's trial in it had. */
unsigned archive_commit(struct world *world, struct actions *actions);
/* Steps the core with the answer to ACTION_LOAD or ACTION_BIND. */
void archive_answer(struct world *world, const struct action *action, struct actions *actions);
/* Whether the campaign has stored a trial that forbids this config to win. */
bool archive_bars(const struct sim_campaign *campaign, const struct config *config);
void archive_free(struct world *world);

/* channel.c: publishes a campaign that has ended, by the real rule, and checks what results. */
void channel_publish(struct world *world, const struct sim_campaign *campaign);

/* bowl.c: the kernel that is tuned, and what a card measures of it. */
/* Each problem has the batch sizes 1, 16 and 256. */
struct sim_campaign *bowl_submit(struct world *world, size_t problems, struct sim_request request);
/* The config of this number, which the world owns. */
struct config *bowl_config(struct world *world, int number);
void bowl_offer(struct world *world, size_t host, const Wire__Survey *survey);
void bowl_run(struct world *world, struct host *host, struct work *work);
/* Checks that every cell has a winner that is right and no slower than the default. Gives the
 * geometric mean of the winners' times over the best. */
double bowl_verify(const struct world *world, const struct sim_campaign *campaign);
