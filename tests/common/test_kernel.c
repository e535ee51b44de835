#include "tests/unit.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/kernel/released.h"

#include <stdlib.h>

static json_t *parse(const char *text) {
    struct error error;
    json_t *value = json_parse(text, strlen(text), &error);
    assert_non_null(value);
    return value;
}

/* A small valid manifest, with some members replaced. */
static struct kernel *kernel_with(const char *changes, struct error *error) {
    json_t *manifest = parse(
        "{\"manifest_version\": 1, \"name\": \"k\", \"runner\": \"native\", \"source\": \"k.cl\","
        " \"problem\": {\"N\": null, \"dtype\": \"float16\"}, \"parameters\": {\"T\": [1, 2]}}");
    json_object_update_new(manifest, parse(changes));
    char *text = json_compact(manifest);
    json_t *files = json_pack("{ssss}", "kernel.json", text, "k.cl", "");
    struct kernel *kernel = kernel_from_files(files, error);
    json_decref(files);
    json_decref(manifest);
    free(text);
    return kernel;
}

static void bad_manifests_name_the_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\"manifest_version\": 2}", "newer tunefleet"},
        {"{\"name\": \"../k\"}", "\"name\""},
        {"{\"runner\": \"cuda\"}", "triton|native"},
        {"{\"source\": \"other.cl\"}", "other.cl"},
        {"{\"problem\": {\"M\": null}}", "batch size"},
        {"{\"shape\": [\"K\"]}", "\"shape\""},
        {"{\"batch_sizes\": [4, 1]}", "ascend"},
        {"{\"parameters\": {\"T\": []}}", "1 to 256"},
        {"{\"parameters\": {\"T\": [1, \"1\"]}}", "twice"},
        {"{\"parameters\": {\"T\": [\"a -I/\"]}}", "words"},
        {"{\"parameters\": {\"N\": [1]}}", "differs"},
        {"{\"constraints\": [\"U > 1\"]}", "U is not"},
        {"{\"default\": {\"U\": 1}}", "for T"},
        {"{\"backends\": {\"tpu\": {}}}", "tpu"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        assert_null(kernel_with(cases[i][0], &error));
        assert_contains(error.message, cases[i][1]);
    }
}

static void problems_are_completed_and_checked(void **state) {
    (void)state;
    struct error error;
    struct kernel *kernel = kernel_with("{}", &error);
    static const char *const cases[][2] = {
        {"{\"N\": \"64\"}", "{\"N\":64,\"dtype\":\"float16\"}"},
        {"{}", "N is missing"},
        {"{\"N\": 0}", "from 1 to"},
        {"{\"N\": 1, \"K\": 1}", "no field K"},
        {"{\"N\": 1, \"dtype\": \"a/b\"}", "must be a word"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        json_t *fields = parse(cases[i][0]), *problem = kernel_problem(kernel, fields, &error);
        char *outcome = problem ? json_compact(problem) : xstrdup(error.message);
        assert_contains(outcome, cases[i][1]);
        free(outcome);
        json_decref(problem);
        json_decref(fields);
    }
    kernel_free(kernel);
}

static void a_k_tile_above_the_block_is_never_searched(void **state) {
    (void)state;
    struct error error;
    struct kernel *kernel = kernel_open("vllm-fp8-gemm", &error);
    json_t *wider = parse("{\"BLOCK_SIZE_K\": [\"128\", 256], \"grf_mode\": [256]}");
    json_t *problem = parse("{\"N\": 576, \"K\": 2048, \"block_n\": 128, \"block_k\": 128}");
    struct kernel_rules *rules = kernel_rules_new(kernel, "xpu", wider, &error);
    const struct space *space = kernel_rules_space(rules);
    size_t searchable = 0;
    for (uint64_t config = 0, again; config < space->size; config++) {
        json_t *values = space_config_to_json(space, config);
        assert_true(space_config_from_json(space, values, &again));
        assert_int_equal(again, config);
        assert_string_equal(json_get_string(values, "grf_mode", "not text"), "256");
        if (json_get_int(values, "BLOCK_SIZE_K", 0) == 256) {
            assert_false(kernel_rules_searchable(rules, problem, 16, config));
            assert_contains(kernel_rules_broken(rules, problem, 16, values), "block_k");
        }
        searchable += kernel_rules_searchable(rules, problem, 16, config);
        json_decref(values);
    }
    assert_true(searchable > 0);
    assert_null(kernel_rules_new(kernel, "cuda", wider, &error));
    assert_contains(error.message, "no parameter grf_mode");
    kernel_rules_free(rules);
    json_decref(problem);
    json_decref(wider);
    kernel_free(kernel);
}

static void an_older_kernel_takes_new_fields_only_at_their_defaults(void **state) {
    (void)state;
    struct error error;
    struct kernel *old = kernel_with("{}", &error);
    struct kernel *today =
        kernel_with("{\"problem\": {\"N\": null, \"dtype\": \"float16\", \"gated\": 1}}", &error);
    struct kernel *wider = kernel_with("{\"parameters\": {\"T\": [4], \"U\": [1]}}", &error);
    json_t *plain = parse("{\"N\": 8, \"dtype\": \"float16\", \"gated\": 1}");
    json_t *known = kernel_released_problem(old, today, plain, &error);
    assert_int_equal(json_object_size(known), 2);
    json_object_set_new(plain, "gated", json_integer(0));
    assert_null(kernel_released_problem(old, today, plain, &error));
    assert_contains(error.message, "gated");
    assert_true(kernel_same_parameters(old, today, "cpu"));
    assert_false(kernel_same_parameters(old, wider, "cpu"));
    assert_null(kernel_released("k"));
    json_decref(known);
    json_decref(plain);
    kernel_free(wider);
    kernel_free(today);
    kernel_free(old);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_older_kernel_takes_new_fields_only_at_their_defaults),
        cmocka_unit_test(bad_manifests_name_the_cause),
        cmocka_unit_test(problems_are_completed_and_checked),
        cmocka_unit_test(a_k_tile_above_the_block_is_never_searched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
