/* T4, the autotuning community's results format, as real files spell it. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/stats.h"
#include "coordinator/replay/builder.h"

#include <stdlib.h>

/* Within what a search stores, and beyond any real kernel or compiler. */
static const double MIN_US = 1e-6, MAX_US = 1e12;

struct reader {
    struct builder *builder;
    double unit_us;
    const char *names[SPACE_MAX_PARAMETERS];
    size_t name_count;
    size_t row_count;
};

static bool read_unit(const json_t *root, double *unit_us, struct error *error) {
    static const struct {
        const char *name;
        double us;
    } units[] = {{"seconds", 1e6}, {"s", 1e6}, {"milliseconds", 1e3}, {"miliseconds", 1e3},
                 {"ms", 1e3},      {"us", 1},  {"microseconds", 1},   {"nanoseconds", 1e-3},
                 {"ns", 1e-3}};
    const char *name = json_get_string(json_object_get(root, "metadata"), "timeunit", "ms");
    for (size_t i = 0; i < ARRAY_LENGTH(units); i++)
        if (text_equal(name, units[i].name)) {
            *unit_us = units[i].us;
            return true;
        }
    return error_set(error, ERROR_INPUT, "metadata.timeunit is \"%.40s\", which is no unit of time",
                     name);
}

/* 0 unless the value is a time, quoted or not. */
static double to_us(const struct reader *reader, const json_t *value) {
    double time = json_number_value(value);
    if (json_is_string(value) && !text_to_real(json_string_value(value), &time))
        return 0;
    time *= reader->unit_us;
    return time >= MIN_US && time <= MAX_US ? time : 0;
}

static bool read_timings(const struct reader *reader, const json_t *result,
                         struct landscape_row *row, struct error *error) {
    size_t i;
    const json_t *item;
    const json_t *runtimes = json_object_get(json_object_get(result, "times"), "runtimes");
    json_array_foreach (runtimes, i, item)
        if (row->sample_count < LANDSCAPE_MAX_SAMPLES && to_us(reader, item) > 0)
            row->samples_us[row->sample_count++] = to_us(reader, item);
    json_array_foreach (json_object_get(result, "measurements"), i, item)
        if (text_equal(json_get_string(item, "name", NULL), "time"))
            row->true_us = to_us(reader, json_object_get(item, "value"));
    if (!row->sample_count && row->true_us == 0)
        return error_set(error, ERROR_INPUT,
                         "is correct, but has neither runtimes nor a measurement named \"time\"");
    if (!row->sample_count)
        row->samples_us[row->sample_count++] = row->true_us;
    if (row->true_us == 0)
        row->true_us = stats_median(row->samples_us, row->sample_count);
    return true;
}

static bool read_status(const char *invalidity, enum trial_status *status, struct error *error) {
    static const struct {
        const char *name;
        enum trial_status status;
    } statuses[] = {{"correct", TRIAL_OK},
                    {"compile", TRIAL_COMPILE_ERROR},
                    {"runtime", TRIAL_CRASH},
                    {"timeout", TRIAL_HANG},
                    {"correctness", TRIAL_WRONG}};
    for (size_t i = 0; i < ARRAY_LENGTH(statuses); i++)
        if (text_equal(invalidity, statuses[i].name)) {
            *status = statuses[i].status;
            return true;
        }
    return error_set(error, ERROR_INPUT, "has the unknown invalidity \"%.40s\"", invalidity);
}

static bool add_row(struct reader *reader, const json_t *configuration,
                    const struct landscape_row *row, struct error *error) {
    char *values[SPACE_MAX_PARAMETERS] = {0};
    bool ok = json_object_size(configuration) == reader->name_count;
    for (size_t i = 0; ok && i < reader->name_count; i++) {
        const json_t *value = json_object_get(configuration, reader->names[i]);
        if ((ok = value != NULL))
            values[i] = json_is_string(value)
                            ? xstrdup(json_string_value(value))
                            : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    }
    if (ok)
        ok = builder_add(reader->builder, (int64_t[3]){0}, 0, (const char *const *)values, row,
                         error);
    else
        error_set(error, ERROR_INPUT, "has other parameters than the first result");
    for (size_t i = 0; i < reader->name_count; i++)
        free(values[i]);
    reader->row_count++;
    return ok;
}

static bool read_result(struct reader *reader, const json_t *result, struct error *error) {
    const char *invalidity = json_get_string(result, "invalidity", "correct");
    if (text_equal(invalidity, "constraints"))
        return true;
    const json_t *times = json_object_get(result, "times");
    const json_t *compile = json_object_get(times, "compilation_time");
    if (!compile)
        compile = json_object_get(times, "compilation");
    struct landscape_row row = {.compile_seconds = to_us(reader, compile) / 1e6};
    return read_status(invalidity, &row.status, error) &&
           (row.status != TRIAL_OK || read_timings(reader, result, &row, error)) &&
           add_row(reader, json_object_get(result, "configuration"), &row, error);
}

static bool read_results(struct reader *reader, const json_t *results, struct error *error) {
    json_t *first = json_object_get(json_array_get(results, 0), "configuration"), *value;
    if (!json_is_object(first))
        return error_set(error, ERROR_INPUT,
                         "is JSON, but has no T4 \"results\" with a configuration");
    const char *name;
    json_object_foreach (first, name, value)
        if (reader->name_count++ < SPACE_MAX_PARAMETERS)
            reader->names[reader->name_count - 1] = name;
    if (!builder_begin(reader->builder, reader->names, reader->name_count, error))
        return false;
    size_t i;
    json_array_foreach (results, i, value)
        if (!read_result(reader, value, error))
            return error_prefix(error, "result %zu", i + 1);
    return reader->row_count || error_set(error, ERROR_INPUT, "every result breaks a constraint");
}

bool builder_read_t4(struct builder *builder, const struct text *text, struct error *error) {
    json_t *root = json_parse(text->data, text->length, error);
    struct reader reader = {.builder = builder};
    bool ok = root && read_unit(root, &reader.unit_us, error) &&
              read_results(&reader, json_object_get(root, "results"), error);
    json_decref(root);
    return ok;
}
