#include "tests/unit.h"

#include "common/base/decoder.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "common/base/stats.h"
#include "common/kernel/trial.h"

#include <stdlib.h>

static void users_text_stays_text(void **state) {
    (void)state;
    static const char *const fields[][2] = {
        {"plain", "plain"},    {"-1.5", "-1.5"},    {"a,\"b\"", "\"a,\"\"b\"\"\""},
        {"=1+1", "\"'=1+1\""}, {" @x", "\"' @x\""}, {"", ""}};
    struct text text = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++, text_free(&text)) {
        text_add_csv_field(&text, fields[i][0]);
        assert_string_equal(text.data, fields[i][1]);
    }
    text_add_shell_word(&text, "it's $HOME");
    assert_string_equal(text.data, "'it'\\''s $HOME'");
    text_free(&text);

    char dirty[] = "\033[1m\xc3\xa9\xff\xed\xa0\x80\n";
    text_scrub(dirty, false);
    assert_string_equal(dirty, "?[1m\xc3\xa9???? ");
}

static void every_encoding_gives_the_same_text(void **state) {
    (void)state;
    static const struct {
        const char *bytes;
        size_t length;
    } saved[] = {{"{}", 2},
                 {"\xef\xbb\xbf{}", 5},
                 {"\xff\xfe{\0}\0", 6},
                 {"\xfe\xff\0{\0}", 6},
                 {"{\0}\0", 4},
                 {"\0{\0}", 4},
                 {"\xff\xfe\0\0{\0\0\0}\0\0\0", 12}};
    for (size_t i = 0; i < ARRAY_LENGTH(saved); i++) {
        struct text text = {0};
        struct error error;
        text_add(&text, saved[i].bytes, saved[i].length);
        assert_true(file_decode_text(&text, &error));
        assert_string_equal(text.data, "{}");
        text_free(&text);
    }
}

static void a_character_may_span_pieces_and_a_broken_one_is_skipped(void **state) {
    (void)state;
    static const char saved[] = "\xff\xfe<\0\x3d\xd8\0\xde\0\xdc!\0>\0";
    for (size_t cut = 4; cut < sizeof saved; cut++) {
        struct decoder decoder = {0};
        struct text text = {0};
        decoder_add(&decoder, saved, cut, &text);
        decoder_add(&decoder, saved + cut, sizeof saved - 1 - cut, &text);
        assert_false(decoder_finish(&decoder));
        assert_string_equal(text.data, "<\xf0\x9f\x98\x80>");
        text_free(&text);
    }
}

static void input_past_a_limit_is_refused(void **state) {
    (void)state;
    char deep[JSON_MAX_DEPTH + 1];
    struct error error;
    struct text endless = {0};
    assert_null(json_parse(memset(deep, '[', sizeof deep), sizeof deep, &error));
    assert_contains(error.message, "nested deeper");
    assert_false(file_read("/dev/zero", 1 << 20, &endless, &error));
    assert_contains(error.message, "limit of 1 MiB");
    text_free(&endless);
}

static void an_output_passes_only_within_every_bound(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{}", NULL},
        {"{\"layer_l2\": 0.03}", NULL},
        {"{\"layer_l2\": 0.06}", "whole layer"},
        {"{\"relative_l2\": 0.02}", "overall"},
        {"{\"relative_l2\": null}", "overall"},
        {"{\"worst_patch\": 0.5}", "patch"},
        {"{\"non_finite\": 3}", "3 output elements"},
        {"{\"non_finite\": null}", "not checked"},
        {"{\"guards_intact\": false}", "guard"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error why;
        json_t *check = json_pack("{sf sf si sb}", "relative_l2", 0.002, "worst_patch", 0.004,
                                  "non_finite", 0, "guards_intact", 1);
        json_object_update_new(check, json_parse(cases[i][0], strlen(cases[i][0]), &why));
        assert_int_equal(trial_check_passes(check, &why), !cases[i][1]);
        if (cases[i][1])
            assert_contains(why.message, cases[i][1]);
        json_decref(check);
    }
}

static void an_outlier_hardly_moves_the_interval(void **state) {
    (void)state;
    struct interval interval = stats_interval((double[]){10.1, 9.9, 10, 500, 10}, 5);
    assert_float_equal(interval.median, 10, 1e-6);
    assert_true(interval.low > 9.8 && interval.low < 10 && interval.high < 10.2);
    assert_float_equal(stats_geometric_mean((double[]){1, 4}, 2), 2, 1e-6);
}

static void a_child_reports_how_it_ended(void **state) {
    (void)state;
    struct error error;
    char *output;
    struct process_options options = {
        .argv = (const char *[]){"sh", "-c", "echo $ADDED$HOME; echo why >&2; exit 3", NULL},
        .environment = (const char *[]){"ADDED=yes", "HOME", NULL}};
    assert_false(process_run(&options, 60, &output, &error));
    assert_string_equal(output, "yes\n");
    assert_contains(error.message, "status 3: why");
    free(output);

    options.argv = (const char *[]){"sleep", "600", NULL};
    assert_false(process_run(&options, 0.05, NULL, &error));
    assert_contains(error.message, "did not end");
    options.argv = (const char *[]){"/no/such/program", NULL};
    assert_false(process_run(&options, 60, NULL, &error));
    assert_contains(error.message, "No such file");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(users_text_stays_text),
        cmocka_unit_test(every_encoding_gives_the_same_text),
        cmocka_unit_test(a_character_may_span_pieces_and_a_broken_one_is_skipped),
        cmocka_unit_test(input_past_a_limit_is_refused),
        cmocka_unit_test(an_output_passes_only_within_every_bound),
        cmocka_unit_test(an_outlier_hardly_moves_the_interval),
        cmocka_unit_test(a_child_reports_how_it_ended)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
