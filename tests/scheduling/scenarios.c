/* Scheduling policies, each in a world with a sound network. */
#include "tests/scheduling/world.h"
#include "tests/unit.h"

#include "common/base/json.h"

#include <math.h>

#define REQUEST(...) ((struct sim_request){__VA_ARGS__})
#define EXHAUSTIVE REQUEST("exhaustive")

static const double LONG_ENOUGH = 2000;
/* The fastest config at M = 16 loses to the default at the ragged size, so the next must win. */
static const double LEAST_REGRET = 1.0196;

static size_t tasks_done(const struct world *world, size_t host, bool on_first_card) {
    size_t count = 0;
    for (const struct stored_task *task = world->tasks; task < world->tasks + world->task_count;
         task++)
        count += task->host == host && task->on_first_card == on_first_card &&
                 task->state == TASK_DONE && !task->calibration;
    return count;
}

static const char *blocked(const struct world *world) {
    return json_get_string(world->campaigns[0].progress, "blocked", "");
}

/* The second campaign's card time over the first's, while both have work. */
static double share(struct sim_request second, size_t problems, double joins_at) {
    struct world *world = world_new(1);
    host_add(world, 2, 4);
    bowl_submit(world, 60, EXHAUSTIVE);
    bowl_submit(world, problems, second)->submit_at = joins_at;
    world_run(world, joins_at + 3);
    double before[] = {world->campaigns[0].card_seconds, world->campaigns[1].card_seconds};
    assert_false(world_run(world, joins_at + 20));
    double ratio = (world->campaigns[1].card_seconds - before[1]) /
                   (world->campaigns[0].card_seconds - before[0]);
    world_free(world);
    return ratio;
}

static void equal_priorities_share_equally_whatever_their_size(void **state) {
    (void)state;
    assert_float_equal(share(EXHAUSTIVE, 15, 1), 1, 0.2);
}

static void a_latecomer_gets_its_share_and_no_more(void **state) {
    (void)state;
    assert_float_equal(share(EXHAUSTIVE, 60, 15), 1, 0.25);
}

static void priority_multiplies_the_share(void **state) {
    (void)state;
    assert_float_equal(share(REQUEST("exhaustive", .priority = 3), 60, 1), 3, 0.6);
}

static void a_slow_card_is_flagged_and_its_timings_are_not_used(void **state) {
    (void)state;
    struct world *world = world_new(2);
    host_add(world, 2, 4)->slowdown = 0.3;
    host_add(world, 2, 4);
    bowl_submit(world, 8, EXHAUSTIVE);
    assert_true(world_run(world, LONG_ENOUGH));
    assert_float_equal(bowl_verify(world, world->campaigns), LEAST_REGRET, 1e-4);
    assert_int_equal(tasks_done(world, 0, true), 0);
    assert_true(tasks_done(world, 0, false) > 0);
    assert_true(world->hosts[0].slow[0]);
    assert_false(world->hosts[0].slow[1]);
    world_free(world);
}

static void a_mixed_fleet_runs_a_job_on_its_commonest_cards(void **state) {
    (void)state;
    struct world *world = world_new(3);
    host_add(world, 1, 4);
    host_add(world, 2, 4)->driver = 1;
    bowl_submit(world, 2, EXHAUSTIVE)->submit_at = 3;
    assert_true(world_run(world, LONG_ENOUGH));
    assert_int_equal(tasks_done(world, 0, true), 0);
    assert_float_equal(bowl_verify(world, world->campaigns), LEAST_REGRET, 1e-4);
    world_free(world);
}

static void a_campaign_says_why_it_waits(void **state) {
    (void)state;
    struct world *world = world_new(4);
    host_add(world, 1, 4)->absent_to = 5;
    bowl_submit(world, 8, EXHAUSTIVE);
    world_run(world, 4);
    assert_string_equal(blocked(world), "no worker is connected");
    world_run(world, 8);
    assert_string_equal(blocked(world), "");
    host_kill(world, world->hosts, 1);
    world->hosts->driver = 1;
    assert_false(world_run(world, 30));
    assert_contains(blocked(world), "driver is 1, not 0");
    archive_resume(world->campaigns);
    assert_true(world_run(world, LONG_ENOUGH));
    bowl_verify(world, world->campaigns);
    world_free(world);
}

static void a_config_that_kills_its_worker_is_given_up(void **state) {
    (void)state;
    struct world *world = world_new(5);
    world->poisonous = 14;
    host_add(world, 2, 4);
    host_add(world, 1, 4);
    bowl_submit(world, 3, EXHAUSTIVE);
    assert_true(world_run(world, LONG_ENOUGH));
    assert_in_range(world->poisonings, 1, 10);
    assert_true(bowl_verify(world, world->campaigns) < LEAST_REGRET + 0.01);
    world_free(world);
}

static void a_config_that_is_wrong_anywhere_wins_nowhere(void **state) {
    (void)state;
    struct world *world = world_new(6);
    world->wrong_when_large = 12; /* the best at M = 1 */
    host_add(world, 1, 4);
    bowl_submit(world, 2, EXHAUSTIVE);
    assert_true(world_run(world, LONG_ENOUGH));
    assert_true(bowl_verify(world, world->campaigns) > LEAST_REGRET + 0.01);
    world_free(world);
}

static void the_time_limit_leaves_time_for_the_finals(void **state) {
    (void)state;
    struct world *world = world_new(7);
    host_add(world, 1, 2);
    world->trial_seconds = 0.1;
    bowl_submit(world, 6, REQUEST("exhaustive", .time_limit = 45));
    assert_true(world_run(world, 46.5));
    bowl_verify(world, world->campaigns);
    assert_contains(world->campaigns->message, "cut the search short");
    world_free(world);
}

static void a_time_limit_without_workers_fails_with_the_reason(void **state) {
    (void)state;
    struct world *world = world_new(8);
    bowl_submit(world, 1, REQUEST(.time_limit = 5));
    assert_true(world_run(world, 7));
    assert_string_equal(world->campaigns->state, "failed");
    assert_contains(world->campaigns->message, "no worker is connected");
    world_free(world);
}

static void one_card_is_kept_busy(void **state) {
    (void)state;
    struct world *world = world_new(9);
    host_add(world, 1, 4);
    bowl_submit(world, 8, REQUEST("model"));
    assert_true(world_run(world, LONG_ENOUGH));
    assert_true(world->campaigns->card_seconds > 0.9 * (world->campaigns->finished_at - 1));
    world_free(world);
}

static void a_binary_is_compiled_on_few_hosts(void **state) {
    (void)state;
    struct world *world = world_new(10);
    world->compile_seconds = 5;
    world->trial_seconds = 0.002;
    for (size_t i = 0; i < 4; i++)
        host_add(world, 2, 2);
    bowl_submit(world, 2, EXHAUSTIVE);
    assert_true(world_run(world, LONG_ENOUGH));
    size_t compiles = 0;
    for (size_t i = 0; i < world->host_count; i++)
        for (size_t k = 0; k < BOWL_CONFIGS; k++)
            compiles += (world->hosts[i].compiled[k][0] > 0) + (world->hosts[i].compiled[k][1] > 0);
    assert_in_range(compiles, 2 * BOWL_CONFIGS, 2 * 2 * BOWL_CONFIGS);
    world_free(world);
}

static void an_endless_compile_does_not_hold_up_the_end(void **state) {
    (void)state;
    for (size_t cards = 1; cards <= 2; cards++) {
        struct world *world = world_new(11);
        world->slow_to_compile = 5;
        host_add(world, cards, 4);
        bowl_submit(world, 2, REQUEST("random", .budget = 48));
        assert_true(world_run(world, 30));
        bowl_verify(world, world->campaigns);
        world_free(world);
    }
}

static void a_leader_found_after_the_finals_began_still_wins(void **state) {
    (void)state;
    size_t overturned = 0;
    for (uint64_t seed = 0; seed < 8; seed++) {
        struct world *world = world_new(seed);
        host_add(world, 4, 4);
        world->compile_seconds = 2;
        bowl_submit(world, 1, REQUEST("random", .budget = 48, .seed = seed));
        assert_true(world_run(world, LONG_ENOUGH));
        assert_float_equal(bowl_verify(world, world->campaigns), LEAST_REGRET, 1e-4);
        size_t finals = 0;
        for (size_t i = 0; i < world->task_count; i++)
            finals += world->tasks[i].final;
        overturned += finals > world->campaigns->job.cell_count;
        world_free(world);
    }
    assert_true(overturned > 0);
}

static void a_slow_database_costs_no_lease(void **state) {
    (void)state;
    struct world *world = world_new(12);
    world->commit_seconds = 2 * SIM_LEASE_SECONDS;
    host_add(world, 1, 4);
    bowl_submit(world, 1, REQUEST(.budget = 6));
    assert_true(world_run(world, LONG_ENOUGH));
    bowl_verify(world, world->campaigns);
    assert_int_equal(tasks_done(world, 0, true), world->task_count);
    world_free(world);
}

static void an_entry_that_the_search_finds_wrong_is_not_kept(void **state) {
    (void)state;
    struct world *world = world_new(13);
    world->wrong_when_large = 12; /* the best at M = 1, where it is right */
    host_add(world, 1, 4);
    struct sim_campaign *campaign = bowl_submit(world, 1, EXHAUSTIVE);
    struct config *config = bowl_config(world, 12);
    *ARRAY_APPEND(campaign->entries, campaign->entry_count) =
        (struct released_entry){.cell_id = 1, .config = config};
    campaign->outcomes[0] =
        (struct cell_outcome){.cell_id = 1, .config = config, .time_us = 10, .reused = true};
    assert_true(world_run(world, LONG_ENOUGH));
    assert_true(bowl_verify(world, campaign) > LEAST_REGRET + 0.01);
    world_free(world);
}

static void finals_go_to_a_current_worker(void **state) {
    (void)state;
    struct world *world = world_new(14);
    host_add(world, 2, 4)->old = true;
    host_add(world, 1, 4);
    bowl_submit(world, 4, EXHAUSTIVE)->submit_at = 3;
    assert_true(world_run(world, LONG_ENOUGH));
    assert_float_equal(bowl_verify(world, world->campaigns), LEAST_REGRET, 1e-4);
    assert_true(tasks_done(world, 0, true) > 0);
    for (size_t i = 0; i < world->task_count; i++)
        assert_false(world->tasks[i].final && world->tasks[i].host == 0);
    world_free(world);
}

static void a_card_whose_environment_changes_leaves_the_job(void **state) {
    (void)state;
    struct world *world = world_new(15);
    host_add(world, 1, 4);
    host_add(world, 1, 4);
    bowl_submit(world, 8, EXHAUSTIVE);
    assert_false(world_run(world, 4));
    size_t granted = world->task_count;
    world->hosts[1].upgraded = true;
    assert_true(world_run(world, LONG_ENOUGH));
    assert_float_equal(bowl_verify(world, world->campaigns), LEAST_REGRET, 1e-4);
    for (size_t i = granted; i < world->task_count; i++)
        assert_false(world->tasks[i].host == 1 && world->tasks[i].state == TASK_DONE);
    world_free(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_priorities_share_equally_whatever_their_size),
        cmocka_unit_test(a_latecomer_gets_its_share_and_no_more),
        cmocka_unit_test(priority_multiplies_the_share),
        cmocka_unit_test(a_slow_card_is_flagged_and_its_timings_are_not_used),
        cmocka_unit_test(a_mixed_fleet_runs_a_job_on_its_commonest_cards),
        cmocka_unit_test(a_campaign_says_why_it_waits),
        cmocka_unit_test(a_config_that_kills_its_worker_is_given_up),
        cmocka_unit_test(a_config_that_is_wrong_anywhere_wins_nowhere),
        cmocka_unit_test(the_time_limit_leaves_time_for_the_finals),
        cmocka_unit_test(a_time_limit_without_workers_fails_with_the_reason),
        cmocka_unit_test(one_card_is_kept_busy),
        cmocka_unit_test(a_binary_is_compiled_on_few_hosts),
        cmocka_unit_test(an_endless_compile_does_not_hold_up_the_end),
        cmocka_unit_test(a_leader_found_after_the_finals_began_still_wins),
        cmocka_unit_test(a_slow_database_costs_no_lease),
        cmocka_unit_test(an_entry_that_the_search_finds_wrong_is_not_kept),
        cmocka_unit_test(finals_go_to_a_current_worker),
        cmocka_unit_test(a_card_whose_environment_changes_leaves_the_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
