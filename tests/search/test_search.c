/* The search through its interface, on a made-up kernel whose best configs are known. */
#include "tests/unit.h"

#include "common/base/memory.h"
#include "common/base/rng.h"
#include "coordinator/search/search.h"
#include "coordinator/search/shuffle.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_CELLS = 1800,
    MAX_PROPOSALS = 512,
};

/* Starts with the fields up to `setup`; 0 is a default. */
struct world {
    size_t parameters, values, cells;
    void (*quirk)(const struct world *world, struct search_trial *trial);
    struct search_setup setup;
    struct space *space;
    struct search *search;
    struct search_proposal proposals[MAX_PROPOSALS];
    size_t proposed, settled;
};

static size_t value_of(const struct world *world, uint64_t config, size_t parameter) {
    return space_value_index(world->space, config, parameter);
}

/* Parameter 0 does nothing. The best of parameter 1 depends on the cell, that of the others is 1.
 */
static double time_of(const struct world *world, size_t cell, uint64_t config) {
    double time_us = 10;
    for (size_t i = 1; i < world->parameters; i++) {
        size_t best = i == 1 ? cell % 3 : 1;
        time_us *= 1 + 0.15 * fabs((double)value_of(world, config, i) - (double)best);
    }
    return time_us;
}

static void begin(struct world *world) {
    world->parameters = world->parameters ? world->parameters : 5;
    world->values = world->values ? world->values : 4;
    world->cells = world->cells ? world->cells : 6;
    json_t *definition = json_object(), *values = json_array();
    for (size_t i = 0; i < world->values; i++)
        json_array_append_new(values, json_integer((json_int_t)i));
    for (size_t i = 0; i < world->parameters; i++)
        json_object_set(definition, (char[]){(char)('a' + i), '\0'}, values);
    struct error error = {0};
    world->space = space_new(definition, &error);
    assert_non_null(world->space);
    json_decref(values);
    json_decref(definition);

    static struct search_cell cells[MAX_CELLS];
    static const unsigned single[] = {1, 1};
    struct search_setup *setup = &world->setup;
    setup->group_count = setup->group_count ? setup->group_count : 1;
    for (size_t i = 0; i < world->cells; i++)
        cells[i] = (struct search_cell){i % setup->group_count, i / 6, 1 << (i % 6)};
    setup->group_binaries = setup->group_binaries ? setup->group_binaries : single;
    setup->space = world->space;
    setup->cells = cells;
    setup->cell_count = world->cells;
    setup->context = world;
    world->search = search_new(setup);
}

static void end(struct world *world) {
    search_free(world->search);
    space_free(world->space);
}

static void observe(struct world *world, const struct search_proposal *proposal) {
    const struct search_setup *setup = &world->setup;
    for (size_t cell = proposal->group; cell < world->cells; cell += setup->group_count) {
        if (setup->allowed && !setup->allowed(world, cell, proposal->config))
            continue;
        struct search_trial trial = {.cell = cell,
                                     .config = proposal->config,
                                     .time_us = time_of(world, cell, proposal->config),
                                     .sample_count = 3,
                                     .compile_seconds = 1};
        if (world->quirk)
            world->quirk(world, &trial);
        search_observe(world->search, &trial);
    }
}

static enum search_step propose_all(struct world *world) {
    for (;; world->proposed++) {
        assert_true(world->proposed < MAX_PROPOSALS);
        struct search_proposal *proposal = &world->proposals[world->proposed];
        enum search_step step = search_propose(world->search, proposal);
        if (step != SEARCH_PROPOSED)
            return step;
        for (const struct search_proposal *old = world->proposals; old < proposal; old++)
            assert_false(old->config == proposal->config && old->group == proposal->group);
    }
}

static void settle_one(struct world *world) {
    assert_true(world->settled < world->proposed);
    observe(world, &world->proposals[world->settled]);
    search_settle(world->search, &world->proposals[world->settled++]);
}

static void finish(struct world *world) {
    while (propose_all(world) == SEARCH_WAITING)
        settle_one(world);
    assert_int_equal(world->settled, world->proposed);
    assert_true(search_binaries_spent(world->search) <= search_budget(world->search));
}

static double worst_regret(const struct world *world) {
    double worst = 0;
    for (size_t cell = 0; cell < world->cells; cell++) {
        uint64_t best;
        assert_int_equal(search_finalists(world->search, cell, &best, 1), 1);
        worst = fmax(worst, time_of(world, cell, best) / 10);
    }
    return worst;
}

static void a_shuffle_visits_every_config_once(void **state) {
    (void)state;
    for (uint64_t size = 1; size <= 130; size++) {
        struct shuffle order = {size, size};
        bool seen[130] = {0};
        uint64_t config, count = 0;
        for (; shuffle_next(&order, &config); count++) {
            assert_true(config < size && !seen[config]);
            seen[config] = true;
        }
        assert_int_equal(count, size);
    }
}

static void one_result_makes_room_for_one_proposal(void **state) {
    (void)state;
    struct world world = {.cells = MAX_CELLS, .setup = {.budget = 48, .group_count = 2}};
    begin(&world);
    assert_int_equal(propose_all(&world), SEARCH_WAITING);
    assert_int_equal(world.proposed, 48 / 4);
    settle_one(&world);
    assert_int_equal(propose_all(&world), SEARCH_WAITING);
    assert_int_equal(world.proposed, 48 / 4 + 1);
    finish(&world);
    assert_true(worst_regret(&world) < 1.2);
    end(&world);
}

static void a_million_configs_take_a_hundred_binaries(void **state) {
    (void)state;
    struct world world = {.parameters = 6, .values = 10, .setup = {.budget = 128}};
    begin(&world);
    finish(&world);
    assert_true(worst_regret(&world) < 1.2);
    end(&world);
}

static void it_stops_when_more_will_not_pay(void **state) {
    (void)state;
    struct world world = {.setup = {.group_count = 2}};
    begin(&world);
    finish(&world);
    assert_true(world.proposed < search_budget(world.search) * 3 / 4);
    assert_true(worst_regret(&world) == 1);
    end(&world);
}

static void a_hint_is_tried_first(void **state) {
    (void)state;
    struct world world = {.parameters = 6, .values = 10, .setup = {.budget = 9}};
    begin(&world);
    for (size_t cell = 0; cell < world.cells; cell++) {
        uint64_t best = 0;
        for (size_t i = 1; i < world.parameters; i++)
            best = space_with_value(world.space, best, i, i == 1 ? cell % 3 : 1);
        search_hint(world.search, cell, best);
    }
    finish(&world);
    assert_true(worst_regret(&world) == 1);
    end(&world);
}

static void misleading_hints_leave_room_to_search(void **state) {
    (void)state;
    struct world world = {.setup = {.budget = 72}};
    begin(&world);
    for (uint64_t i = 0; i < 96; i++)
        search_hint(world.search, i % world.cells, world.space->size - 1 - i);
    finish(&world);
    assert_true(worst_regret(&world) < 1.2);
    end(&world);
}

/* The quirks strike half of the space, by the parameter that has no bearing on the time. */
static bool is_struck(const struct world *world, uint64_t config) {
    return value_of(world, config, 0) % 2;
}

static void fail_to_launch(const struct world *world, struct search_trial *trial) {
    if (is_struck(world, trial->config))
        trial->status = TRIAL_OUT_OF_RESOURCES;
}

static void spill(const struct world *world, struct search_trial *trial) {
    trial->spilled = is_struck(world, trial->config);
}

static void compile_slowly(const struct world *world, struct search_trial *trial) {
    trial->compile_seconds = is_struck(world, trial->config) ? 20 : 1;
}

static void it_learns_to_avoid_failures_spills_and_slow_compiles(void **state) {
    (void)state;
    void (*quirks[])(const struct world *, struct search_trial *) = {fail_to_launch, spill,
                                                                     compile_slowly};
    for (size_t q = 0; q < ARRAY_LENGTH(quirks); q++) {
        size_t struck = 0, late = 0;
        for (uint64_t seed = 0; seed < 4; seed++) {
            struct world world = {
                .values = 6, .cells = 3, .quirk = quirks[q], .setup = {.budget = 64, .seed = seed}};
            begin(&world);
            finish(&world);
            for (size_t i = world.proposed / 2; i < world.proposed; i++, late++)
                struck += is_struck(&world, world.proposals[i].config);
            end(&world);
        }
        assert_in_range(struck, 0, late * 3 / 8);
    }
}

static void fail_always(const struct world *world, struct search_trial *trial) {
    (void)world;
    trial->status = TRIAL_COMPILE_ERROR;
}

/* Parameter 0 does nothing, so this is the config without it. */
static void name_the_program(const struct world *world, struct search_trial *trial) {
    trial->program = 1 + space_with_value(world->space, trial->config, 0, 0);
}

static size_t count_twins(void (*quirk)(const struct world *, struct search_trial *)) {
    size_t twins = 0;
    for (uint64_t seed = 0; seed < 4; seed++) {
        struct world world = {.quirk = quirk, .setup = {.budget = 96, .seed = seed}};
        begin(&world);
        finish(&world);
        bool seen[1024] = {0};
        for (size_t i = 0; i < world.proposed; i++) {
            bool *program = &seen[space_with_value(world.space, world.proposals[i].config, 0, 0)];
            twins += *program;
            *program = true;
        }
        end(&world);
    }
    return twins;
}

static void it_learns_which_changes_give_the_same_program(void **state) {
    (void)state;
    assert_in_range(count_twins(name_the_program), 1, count_twins(NULL) / 2);
}

static void other_groups_wait_for_what_the_largest_finds(void **state) {
    (void)state;
    for (int hurried = 0; hurried <= 1; hurried++) {
        struct world world = {
            .cells = 7, .setup = {.group_count = 2, .budget = 48, .may_be_cut_short = hurried}};
        begin(&world);
        finish(&world);
        assert_int_equal(world.proposals[0].group != world.proposals[1].group, hurried);
        for (size_t cell = 0; cell < world.cells; cell++)
            assert_true(search_best_us(world.search, cell) < 10 * 1.16);
        end(&world);
    }
}

static void reach_the_floor(const struct world *world, struct search_trial *trial) {
    (void)world;
    trial->floor_us = trial->cell % 2 ? trial->time_us = 10 : 0;
}

static void a_cell_at_the_floor_draws_no_more_binaries(void **state) {
    (void)state;
    struct world world = {.quirk = reach_the_floor, .setup = {.group_count = 2, .budget = 48}};
    begin(&world);
    finish(&world);
    size_t spent = 0;
    for (size_t i = 0; i < world.proposed; i++)
        spent += world.proposals[i].group == 1;
    assert_in_range(spent, 1, 12);
    end(&world);
}

static void it_ends_when_everything_fails(void **state) {
    (void)state;
    struct world world = {.quirk = fail_always};
    begin(&world);
    finish(&world);
    uint64_t best;
    assert_int_equal(search_finalists(world.search, 0, &best, 1), 0);
    assert_true(world.proposed < search_budget(world.search));
    end(&world);
}

static void a_config_that_is_wrong_anywhere_wins_nowhere(void **state) {
    (void)state;
    struct world world = {.setup = {.group_count = 2}};
    begin(&world);
    for (uint64_t config = 0; config < 3; config++)
        search_observe(world.search,
                       &(struct search_trial){.config = config, .time_us = 5 + (double)config});
    search_observe(world.search, &(struct search_trial){.cell = 1, .status = TRIAL_WRONG});
    uint64_t best[3];
    assert_int_equal(search_finalists(world.search, 0, best, 3), 2);
    assert_memory_equal(best, ((uint64_t[]){1, 2}), 2 * sizeof *best);
    assert_true(search_best_us(world.search, 0) == 6);
    end(&world);
}

static void a_rebuilt_search_goes_on_within_the_budget(void **state) {
    (void)state;
    struct world first = {.setup = {.budget = 64}}, second = first;
    begin(&first);
    while (first.settled < 24) {
        propose_all(&first);
        settle_one(&first);
    }
    begin(&second);
    for (; second.settled < first.settled; second.settled++) {
        second.proposals[second.proposed++] = first.proposals[second.settled];
        observe(&second, &first.proposals[second.settled]);
    }
    assert_int_equal(search_binaries_spent(second.search), 24);
    finish(&second);
    assert_true(worst_regret(&second) == 1);
    end(&first);
    end(&second);
}

static void the_race_spares_losers_and_slow_compiles(void **state) {
    (void)state;
    struct world world = {.quirk = compile_slowly, .setup = {.budget = 48}};
    begin(&world);
    struct search_race race = search_race(world.search, 0);
    assert_true(race.cutoff_us == 0 && race.abandon_us == 0);
    assert_true(search_compile_limit_seconds(world.search) == 0);
    finish(&world);
    race = search_race(world.search, 0);
    assert_true(race.samples > 1);
    assert_true(race.cutoff_us > search_best_us(world.search, 0));
    assert_true(race.abandon_us > 2 * race.cutoff_us);
    assert_true(search_compile_limit_seconds(world.search) >= 8);
    end(&world);
}

static bool allows_some(void *context, size_t cell, uint64_t config) {
    const struct world *world = context;
    struct rng rng = {world->setup.seed + cell * 1000 + config};
    return rng_below(&rng, 3) == 0;
}

static void behave_wildly(const struct world *world, struct search_trial *trial) {
    static const double odd[] = {0, 1e-30, 1e30, INFINITY, NAN, -1};
    struct rng rng = {world->setup.seed ^ (trial->cell * 1000 + trial->config)};
    if (rng_below(&rng, 4) == 0)
        trial->status = (enum trial_status)rng_below(&rng, TRIAL_SKIPPED + 1);
    if (rng_below(&rng, 8) == 0)
        trial->time_us = odd[rng_below(&rng, ARRAY_LENGTH(odd))];
    if (rng_below(&rng, 8) == 0)
        trial->compile_seconds = odd[rng_below(&rng, ARRAY_LENGTH(odd))];
}

static void any_campaign_keeps_to_its_budget_and_constraints(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 90; seed++) {
        struct rng rng = {seed};
        struct world world = {.quirk = behave_wildly,
                              .setup = {.group_binaries = (unsigned[]){1, 2},
                                        .group_count = 2,
                                        .seed = seed,
                                        .strategy = (enum search_strategy)(seed % 3),
                                        .allowed = allows_some}};
        world.parameters = 1 + rng_below(&rng, 4);
        world.values = 1 + rng_below(&rng, 5);
        world.cells = 1 + rng_below(&rng, 8);
        world.setup.budget = 1 + rng_below(&rng, 40);
        begin(&world);
        finish(&world);
        size_t binaries = 0;
        for (const struct search_proposal *at = world.proposals;
             at < world.proposals + world.proposed; at++) {
            bool allowed = false;
            for (size_t cell = at->group; cell < world.cells; cell += 2)
                allowed |= allows_some(&world, cell, at->config);
            assert_true(allowed);
            binaries += 1 + at->group;
        }
        assert_int_equal(binaries, search_binaries_spent(world.search));
        end(&world);
    }
}

static void exhaustive_tries_everything(void **state) {
    (void)state;
    struct world world = {.parameters = 3,
                          .setup = {.group_count = 2, .strategy = SEARCH_EXHAUSTIVE}};
    begin(&world);
    finish(&world);
    assert_int_equal(world.proposed, 2 * world.space->size);
    assert_true(search_race(world.search, 0).abandon_us == 0);
    end(&world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shuffle_visits_every_config_once),
        cmocka_unit_test(one_result_makes_room_for_one_proposal),
        cmocka_unit_test(a_million_configs_take_a_hundred_binaries),
        cmocka_unit_test(it_stops_when_more_will_not_pay),
        cmocka_unit_test(a_hint_is_tried_first),
        cmocka_unit_test(misleading_hints_leave_room_to_search),
        cmocka_unit_test(it_learns_to_avoid_failures_spills_and_slow_compiles),
        cmocka_unit_test(it_learns_which_changes_give_the_same_program),
        cmocka_unit_test(other_groups_wait_for_what_the_largest_finds),
        cmocka_unit_test(a_cell_at_the_floor_draws_no_more_binaries),
        cmocka_unit_test(it_ends_when_everything_fails),
        cmocka_unit_test(a_config_that_is_wrong_anywhere_wins_nowhere),
        cmocka_unit_test(a_rebuilt_search_goes_on_within_the_budget),
        cmocka_unit_test(the_race_spares_losers_and_slow_compiles),
        cmocka_unit_test(any_campaign_keeps_to_its_budget_and_constraints),
        cmocka_unit_test(exhaustive_tries_everything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
