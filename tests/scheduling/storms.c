/* sim_storms FIRST COUNT: for each seed, a random fleet and campaigns go through a storm of faults,
 * and must then finish. archive.c checks the invariants on the way. */
#include "tests/scheduling/world.h"

#include "common/base/json.h"
#include "common/base/text.h"

#include <stdio.h>

enum {
    /* Twice beside others and three times alone, for each specialisation and each final. */
    POISONINGS_PER_CAMPAIGN = 5 * (2 + 2 * 6),
};

static const double STORM_SECONDS = 12, CALM_SECONDS = 1200;

static size_t pick(struct world *world, size_t bound) {
    return rng_below(&world->rng, bound);
}

static int pick_flawed(struct world *world, double chance) {
    int config = (int)pick(world, BOWL_CONFIGS);
    return config != BOWL_DEFAULT && world_chance(world, chance) ? config : -1;
}

static void populate(struct world *world) {
    world->wrong = pick_flawed(world, 0.5);
    world->wrong_when_large = pick_flawed(world, 0.5);
    world->crashing = pick_flawed(world, 0.5);
    world->racing = pick_flawed(world, 0.5);
    world->uncompilable = pick_flawed(world, 0.3);
    world->absurd = pick_flawed(world, 0.3);
    world->poisonous = pick_flawed(world, 0.15);
    for (size_t i = 1 + pick(world, 3); i > 0; i--) {
        struct host *host = host_add(world, 1 + pick(world, 2), 1 + pick(world, 3));
        host->driver = world_chance(world, 0.15);
        host->old = world_chance(world, 0.2);
        host->slowdown = world_chance(world, 0.1) ? 0.5 : 0;
        host->absent_to = world_chance(world, 0.3) ? (double)pick(world, 8) : 0;
    }
    for (size_t i = 1 + world_chance(world, 0.3); i > 0; i--) {
        struct sim_request request = {.budget = 4 + pick(world, 10), .seed = world->seed};
        request.strategy = world_chance(world, 0.2) ? "model" : "random";
        request.recheck = world_chance(world, 0.2);
        bowl_submit(world, 1 + pick(world, 2), request)->submit_at = (double)pick(world, 4);
    }
}

static void strike(struct world *world) {
    struct host *host = &world->hosts[pick(world, world->host_count)];
    struct sim_campaign *campaign = &world->campaigns[pick(world, world->campaign_count)];
    double seconds = 1.5 * SIM_LEASE_SECONDS * rng_uniform(&world->rng);
    switch (pick(world, 8)) {
    case 0:
        host_kill(world, host, seconds / 2);
        break;
    case 1:
        host->frozen_to = world->now + seconds;
        break;
    case 2:
        host->cut_to = world->now + seconds;
        break;
    case 3:
        host->connection++;
        break;
    case 4:
        host->draining = world->now >= host->absent_to;
        break;
    case 5:
        world_kill_coordinator(world, seconds / 4);
        break;
    case 6:
        world->busy_to = world->now + seconds;
        break;
    default:
        if (text_equal(campaign->state, "running"))
            archive_resume(campaign);
    }
}

static void check_budget(struct world *world, const struct sim_campaign *campaign) {
    int64_t binaries = 0;
    for (size_t i = 0; i < campaign->config_count; i++) {
        bool compiled[2] = {0};
        for (size_t k = 0; k < campaign->configs[i].trial_count; k++)
            compiled[campaign->configs[i].trials[k].cell % 3 == 1] = true;
        binaries += compiled[0] + compiled[1];
    }
    REQUIRE(world, binaries <= campaign->stored.request.budget);
}

/* What `status` shows must have lost no failure to a restart, and counted none twice. */
static void check_failures(struct world *world, const struct sim_campaign *campaign) {
    const json_t *shown = json_object_get(campaign->progress, "failures");
    for (enum trial_status status = TRIAL_OK + 1; status < TRIAL_SKIPPED; status++)
        REQUIRE(world,
                json_get_int(shown, trial_status_name(status), 0) == campaign->trials[status]);
}

struct totals {
    size_t tasks, lost_leases, restarts, poisonings, after_wrong, after_failure;
};

static void run_storm(uint64_t seed, struct totals *totals) {
    struct world *world = world_new(seed);
    populate(world);
    double severity = rng_uniform(&world->rng);
    world->weather =
        (struct weather){0.15 * severity, 0.2 * severity, 0.3 * severity, 0.01 * severity, 0.75};
    while (world->now < STORM_SECONDS &&
           !world_run(world, world->now + 4 * rng_uniform(&world->rng)))
        strike(world);
    world->weather = (struct weather){0};
    unsigned poisonings = world->poisonings;
    REQUIRE(world, world_run(world, CALM_SECONDS));
    REQUIRE(world,
            world->poisonings - poisonings <= POISONINGS_PER_CAMPAIGN * world->campaign_count);
    for (size_t i = 0; i < world->campaign_count; i++) {
        bowl_verify(world, &world->campaigns[i]);
        check_budget(world, &world->campaigns[i]);
        check_failures(world, &world->campaigns[i]);
    }
    for (size_t i = 0; i < world->task_count; i++)
        totals->lost_leases += world->tasks[i].state == TASK_ENDED;
    totals->tasks += world->task_count;
    totals->restarts += world->starts - 1;
    totals->after_wrong += world->deaths_after_wrong;
    totals->after_failure += world->deaths_after_failure;
    totals->poisonings += world->poisonings;
    world_free(world);
}

int main(int argc, char **argv) {
    int64_t first, count;
    if (argc != 3 || !text_to_int(argv[1], &first) || !text_to_int(argv[2], &count)) {
        fputs("usage: sim_storms FIRST_SEED COUNT\n", stderr);
        return 2;
    }
    struct totals totals = {0};
    for (int64_t seed = first; seed < first + count; seed++)
        run_storm((uint64_t)seed, &totals);
    printf("{\"tasks\": %zu, \"lost_leases\": %zu, \"restarts\": %zu, \"poisonings\": %zu,"
           " \"restarts_after_wrong\": %zu, \"restarts_after_failure\": %zu}\n",
           totals.tasks, totals.lost_leases, totals.restarts, totals.poisonings, totals.after_wrong,
           totals.after_failure);
    return 0;
}
