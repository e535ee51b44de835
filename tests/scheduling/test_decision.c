#include "tests/unit.h"

#include "coordinator/core/decision.h"

#include <stdlib.h>

#define WINNER(contenders)                                                                         \
    (decision_winner(contenders, sizeof(contenders) / sizeof *(contenders)) - (contenders))

/* Times that are known to within `noise`, as a fraction. */
static struct contender timed(double key_us, double ragged_us, double noise) {
    return (struct contender){true,
                              {key_us * (1 - noise), key_us, key_us * (1 + noise)},
                              {ragged_us * (1 - noise), ragged_us, ragged_us * (1 + noise)}};
}

static void a_challenger_must_win_by_more_than_the_noise(void **state) {
    (void)state;
    struct contender noisy[] = {timed(99, 99, 0.01), timed(100, 100, 0.01)};
    struct contender steady[] = {timed(99, 99, 0.001), timed(100, 100, 0.001)};
    struct contender far_ahead[] = {timed(95, 95, 0.1), timed(100, 100, 0.1)};
    noisy[1].is_current = steady[1].is_current = far_ahead[1].is_current = true;
    assert_int_equal(WINNER(noisy), 1);
    assert_int_equal(WINNER(steady), 0);
    assert_int_equal(WINNER(far_ahead), 0);
    assert_true(decision_unclear(far_ahead, 2));
    assert_false(decision_unclear(steady, 2));
}

static void a_tie_goes_to_a_config_in_use(void **state) {
    (void)state;
    struct contender field[] = {timed(100, 100, 0), timed(100.3, 100, 0), timed(101, 100, 0)};
    field[1].wins = 1;
    field[2].wins = 9;
    assert_int_equal(WINNER(field), 1);
}

static void an_invalid_config_never_wins(void **state) {
    (void)state;
    struct contender field[] = {timed(1, 1, 0), timed(100, 100, 0)};
    field[0].is_current = field[0].is_shipped = true;
    field[0].valid = false;
    assert_int_equal(WINNER(field), 1);
    assert_string_equal(decision_recheck(field, 2, 1, 1, 0), "invalid");
    assert_null(decision_winner(field, 1));
}

static void losing_to_the_default_at_the_ragged_size_rules_an_entry_out(void **state) {
    (void)state;
    struct contender field[] = {timed(50, 120, 0), timed(100, 100, 0)};
    field[1].is_default = true;
    assert_int_equal(WINNER(field), 1);
}

static void the_shipped_entry_is_the_last_resort(void **state) {
    (void)state;
    struct contender field[] = {timed(3.02, 5, 0), timed(3.13, 4, 0), timed(4, 4, 0)};
    field[0].is_shipped = field[2].is_default = true;
    assert_int_equal(WINNER(field), 0);
    field[0].is_current = true;
    assert_string_equal(decision_recheck(field, 3, 3.02, 3.02, 0), "same");
    field[1] = timed(3.05, 4, 0);
    assert_int_equal(WINNER(field), 1);
}

static void a_recheck_tells_a_regression_from_noise(void **state) {
    (void)state;
    struct contender field[] = {timed(102, 102, 0.001), timed(200, 200, 0.001)};
    field[0].is_current = field[1].is_default = true;
    assert_string_equal(decision_recheck(field, 2, 100, 100, 0), "same");
    assert_string_equal(decision_recheck(field, 2, 90, 91, 0), "slower");
    assert_string_equal(decision_recheck(field, 2, 90, 91, 0.2), "same");
    assert_string_equal(decision_recheck(field, 2, 100, 100, 0.01), "slower");
    field[1].time = timed(90, 0, 0.001).time;
    assert_string_equal(decision_recheck(field, 2, 100, 100, 0), "slower");
}

/* vLLM takes the nearest key, and of two the first. */
static int64_t serving_key(const int64_t *keys, size_t count, int64_t batch) {
    int64_t best = keys[0];
    for (size_t i = 1; i < count; i++)
        if (llabs(keys[i] - batch) < llabs(best - batch))
            best = keys[i];
    return best;
}

static void the_ragged_size_is_served_by_its_own_key(void **state) {
    (void)state;
    const int64_t keys[] = {1,  2,   4,   8,   16,   24,   32,   48,   64,
                            96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096};
    const size_t count = sizeof keys / sizeof *keys;
    assert_int_equal(decision_ragged_batch(keys, count, 1), 0);
    for (size_t i = 1; i < count; i++) {
        int64_t ragged = decision_ragged_batch(keys, count, keys[i]);
        assert_int_equal(ragged % 2, 1);
        assert_int_equal(serving_key(keys, count, ragged), keys[i]);
        assert_true(ragged < 4096);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_challenger_must_win_by_more_than_the_noise),
        cmocka_unit_test(a_tie_goes_to_a_config_in_use),
        cmocka_unit_test(an_invalid_config_never_wins),
        cmocka_unit_test(losing_to_the_default_at_the_ragged_size_rules_an_entry_out),
        cmocka_unit_test(the_shipped_entry_is_the_last_resort),
        cmocka_unit_test(a_recheck_tells_a_regression_from_noise),
        cmocka_unit_test(the_ragged_size_is_served_by_its_own_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
