#include "tests/unit.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/expr.h"

static bool evaluate(const char *source, int64_t *result, struct error *error) {
    json_t *names = json_pack("{si si ss}", "M", 17, "BLOCK", 16, "quant", "fp8-block");
    json_t *text = json_string(source);
    bool ok = expr_evaluate_json(text, (const json_t *[]){names}, 1, result, error);
    json_decref(text);
    json_decref(names);
    return ok;
}

static void follows_c(void **state) {
    (void)state;
    static const struct {
        const char *source;
        int64_t value;
    } cases[] = {
        {"1 + 2 * 3", 7},
        {"(1 + 2) * 3", 9},
        {"10 - 3 - 2", 5},
        {"-7 / 2", -3},
        {"M % BLOCK", 1},
        {"1 << 2 + 1", 8},
        {"1 < 2 == 1", 1},
        {"6 & 3 | 8 ^ 1", 11},
        {"!M", 0},
        {" M >= 17 ", 1},
        {"cdiv(M, BLOCK)", 2},
        {"cdiv(32, 16)", 2},
        {"cdiv(-7, 2)", -3},
        {"min(M, max(1, 2))", 2},
        {"next_pow2(M)", 32},
        {"next_pow2(16)", 16},
        {"next_pow2(0)", 1},
        {"0 ? 1 : M > 1 ? 2 : 3", 2},
        {"quant == 'fp8-block'", 1},
        {"quant != 'none'", 1},
        {"quant == 0", 0},
        {"1 || 1 / 0", 1},
        {"0 && 1 / 0", 0},
        {"1 ? 5 : 1 / 0", 5},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error = {0};
        int64_t value;
        if (!evaluate(cases[i].source, &value, &error) || value != cases[i].value)
            fail_msg("%s gave %lld %s", cases[i].source, (long long)value, error.message);
    }
}

static void names_each_fault(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "expected a number"},
        {"1 +", "expected a number"},
        {"(1", "expected ')'"},
        {"1 2", "character 3"},
        {"M = 1", "expected an operator"},
        {"pow(2, 3)", "unknown function"},
        {"min(1)", "expected ','"},
        {"'open", "closing quote"},
        {"1 ? 2", "expected ':'"},
        {"99999999999999999999", "too large"},
        {"M / 0", "division by zero"},
        {"1 << 63", "shift"},
        {"9223372036854775807 + 1", "overflow"},
        {"(-9223372036854775807 - 1) / -1", "overflow"},
        {"next_pow2(9223372036854775807)", "shift"},
        {"N + 1", "unknown name N"},
        {"quant + 1", "text is used as a number"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error = {0};
        int64_t value;
        assert_false(evaluate(cases[i][0], &value, &error));
        assert_int_equal(error.kind, ERROR_INPUT);
        assert_contains(error.message, cases[i][1]);
    }
}

static void is_bounded(void **state) {
    (void)state;
    struct text source = {0};
    struct error error;
    for (int i = 0; i < 100; i++)
        text_printf(&source, "(");
    assert_null(expr_parse(source.data, &error));
    assert_contains(error.message, "nested too deeply");
    text_printf(&source, "%1000s", "");
    assert_null(expr_parse(source.data, &error));
    assert_contains(error.message, "limit of 1000");
    text_free(&source);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(follows_c),
                                       cmocka_unit_test(names_each_fault),
                                       cmocka_unit_test(is_bounded)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
