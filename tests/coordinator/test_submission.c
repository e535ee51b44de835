/* A request is checked before the database is touched, so these tests need none. */
#include "tests/unit.h"

#include "common/kernel/kernel.h"
#include "coordinator/service/service.h"

static json_t *valid_request(void) {
    struct error error;
    struct kernel *kernel = kernel_open("vllm-fp8-gemm", &error);
    assert_non_null(kernel);
    json_t *request = json_pack("{s[{sO s[{s{si si} s[i]}]}]}", "jobs", "files", kernel->files,
                                "problems", "problem", "N", 512, "K", 512, "batches", 1);
    kernel_free(kernel);
    return request;
}

static json_t *first(const json_t *object, const char *key) {
    return json_array_get(json_object_get(object, key), 0);
}

/* Takes over the request. */
static void assert_refused(json_t *request, const char *cause) {
    struct error error;
    assert_null(service_call(NULL, "submit", request, &error));
    assert_int_equal(error.kind, ERROR_INPUT);
    assert_contains(error.message, cause);
    json_decref(request);
}

static void each_bad_field_is_named(void **state) {
    (void)state;
    static const struct {
        int depth; /* 0: the request, 1: its job, 2: that job's problem */
        const char *change, *cause;
    } cases[] = {
        {0, "{\"mode\": \"race\"}", "tune|recheck"},
        {0, "{\"channel\": \"\"}", "channel"},
        {0, "{\"name\": 7}", "name"},
        {0, "{\"priority\": 0}", "priority"},
        {0, "{\"budget\": -1}", "budget"},
        {0, "{\"time_limit\": \"soon\"}", "time_limit"},
        {0, "{\"jobs\": {}}", "kernels"},
        {0, "{\"jobs\": [null]}", "problems"},
        {1, "{\"files\": 3}", "kernel.json"},
        {1, "{\"space\": []}", "space"},
        {1, "{\"space\": {\"colour\": [1]}}", "colour"},
        {2, "{\"batches\": []}", "batch"},
        {2, "{\"batches\": [1, \"many\"]}", "batch size"},
        {2, "{\"problem\": {\"N\": 512}}", "K"},
        {2, "{\"problem\": null}", "N"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        json_t *request = valid_request(), *job = first(request, "jobs");
        json_t *levels[] = {request, job, first(job, "problems")};
        json_object_update_new(levels[cases[i].depth], json_loads(cases[i].change, 0, NULL));
        assert_refused(request, cases[i].cause);
    }
}

static void too_many_cells_are_refused(void **state) {
    (void)state;
    json_t *request = valid_request();
    json_t *batches = json_object_get(first(first(request, "jobs"), "problems"), "batches");
    for (int batch = 2; batch <= MAX_CAMPAIGN_CELLS + 1; batch++)
        json_array_append_new(batches, json_integer(batch));
    assert_refused(request, "the limit is 20000");
}

static void a_kernel_comes_once(void **state) {
    (void)state;
    json_t *request = valid_request();
    json_array_append(json_object_get(request, "jobs"), first(request, "jobs"));
    assert_refused(request, "two kernels");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_bad_field_is_named),
        cmocka_unit_test(too_many_cells_are_refused),
        cmocka_unit_test(a_kernel_comes_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
