#include "coordinator/search/prior.h"

#include "common/base/json.h"
#include "common/base/resource.h"
#include "common/base/text.h"

#include <math.h>
#include <string.h>

extern const struct resource built_in_priors[];

static bool is_entry(const json_t *entry) {
    const json_t *batches = json_object_get(entry, "batches");
    int64_t batch;
    for (size_t i = 0; i < json_array_size(batches); i++)
        if (!json_to_int(json_array_get(batches, i), &batch) || batch < 0)
            return false;
    return json_object_size(json_object_get(entry, "config")) && json_array_size(batches);
}

bool prior_check(const json_t *prior, struct error *error) {
    const json_t *entries = json_object_get(prior, "configs");
    if (json_get_int(prior, "prior_version", 0) != PRIOR_VERSION)
        return error_set(error, ERROR_INPUT, "is no prior: \"prior_version\" must be %d",
                         PRIOR_VERSION);
    if (!json_array_size(entries) || json_array_size(entries) > PRIOR_MAX_CONFIGS)
        return error_set(error, ERROR_INPUT, "\"configs\" must be a list of 1 to %d entries",
                         PRIOR_MAX_CONFIGS);
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (!is_entry(json_array_get(entries, i)))
            return error_set(error, ERROR_INPUT,
                             "entry %zu needs a \"config\" and a list of \"batches\"", i + 1);
    return true;
}

json_t *prior_built_in(const char *kernel) {
    for (const struct resource *file = built_in_priors; file->name; file++)
        if (text_starts_with(file->name, kernel) &&
            text_equal(file->name + strlen(kernel), ".json"))
            return json_parse(file->bytes, file->length, &(struct error){0});
    return NULL;
}

bool prior_is_trusted(const json_t *prior, const char *device_model) {
    return json_contains_text(json_object_get(prior, "trusted_on"), device_model);
}

/* In doublings; infinite unless both are numbers or they are equal. */
static double distance(const json_t *left, const json_t *right) {
    int64_t one, other;
    if (!json_to_int(left, &one) || !json_to_int(right, &other))
        return json_equal(left, right) ? 0 : INFINITY;
    return one == other ? 0 : fabs(log2((fabs((double)one) + 1) / (fabs((double)other) + 1)));
}

static size_t nearest(const json_t *values, const json_t *wanted) {
    size_t best = 0;
    for (size_t i = 1; i < json_array_size(values); i++)
        if (distance(json_array_get(values, i), wanted) <
            distance(json_array_get(values, best), wanted))
            best = i;
    return best;
}

static uint64_t config_in(const struct space *space, const json_t *values) {
    uint64_t config = 0;
    for (size_t i = 0; i < space->parameter_count; i++) {
        const struct parameter *parameter = &space->parameters[i];
        size_t value = nearest(parameter->values, json_object_get(values, parameter->name));
        config = space_with_value(space, config, i, value);
    }
    return config;
}

static double distance_to_batches(const json_t *entry, const json_t *batch) {
    const json_t *batches = json_object_get(entry, "batches");
    return distance(json_array_get(batches, nearest(batches, batch)), batch);
}

/* In a narrow space several entries become one config, which must not outweigh history. */
static bool repeats(const uint64_t *configs, const double *distances, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (configs[i] == configs[index] && distances[i] == distances[index])
            return true;
    return false;
}

void prior_hint(const json_t *prior, const struct search_setup *setup, struct search *search) {
    const json_t *entries = json_object_get(prior, "configs"), *entry;
    size_t i;
    uint64_t configs[PRIOR_MAX_CONFIGS];
    json_array_foreach (entries, i, entry)
        configs[i] = config_in(setup->space, json_object_get(entry, "config"));
    for (size_t cell = 0; entries && cell < setup->cell_count; cell++) {
        json_t *batch = json_integer(setup->cells[cell].batch);
        double distances[PRIOR_MAX_CONFIGS], least = INFINITY;
        json_array_foreach (entries, i, entry)
            least = fmin(least, distances[i] = distance_to_batches(entry, batch));
        for (i = 0; i < json_array_size(entries); i++)
            if (distances[i] == least && !repeats(configs, distances, i))
                search_hint(search, cell, configs[i]);
        json_decref(batch);
    }
}
