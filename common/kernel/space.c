#include "common/kernel/space.h"

#include "common/base/memory.h"

#include <stdlib.h>

static size_t position_of(const json_t *values, const json_t *wanted) {
    size_t index = 0;
    while (index < json_array_size(values) && !json_equal(json_array_get(values, index), wanted))
        index++;
    return index;
}

static bool add_parameter(struct space *space, const char *name, const json_t *values,
                          struct error *error) {
    size_t count = json_array_size(values);
    if (space->parameter_count == SPACE_MAX_PARAMETERS)
        return error_set(error, ERROR_INPUT, "more than the limit of %d parameters",
                         SPACE_MAX_PARAMETERS);
    if (count < 1 || count > SPACE_MAX_VALUES)
        return error_set(error, ERROR_INPUT, "parameter %s needs a list of 1 to %d values", name,
                         SPACE_MAX_VALUES);
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_array_get(values, i);
        if (!json_is_integer(value) && !json_is_string(value))
            return error_set(error, ERROR_INPUT, "value %zu of %s is neither an integer nor text",
                             i + 1, name);
        if (position_of(values, value) != i)
            return error_set(error, ERROR_INPUT, "value %zu of %s is there twice", i + 1, name);
    }
    space->parameters[space->parameter_count++] =
        (struct parameter){name, values, count, space->size};
    space->size *= count;
    return space->size <= UINT64_C(1) << 53 ||
           error_set(error, ERROR_INPUT, "the space has more than the limit of 2^53 configs");
}

struct space *space_new(const json_t *definition, struct error *error) {
    if (json_object_size(definition) == 0) {
        error_set(error, ERROR_INPUT, "a space needs parameters: {\"NAME\": [values]}");
        return NULL;
    }
    struct space *space = xcalloc(1, sizeof *space);
    space->definition = json_deep_copy(definition);
    space->size = 1;
    const char *name;
    json_t *values;
    json_object_foreach (space->definition, name, values) {
        if (!add_parameter(space, name, values, error)) {
            space_free(space);
            return NULL;
        }
    }
    return space;
}

void space_free(struct space *space) {
    if (space)
        json_decref(space->definition);
    free(space);
}

size_t space_value_index(const struct space *space, uint64_t config, size_t parameter) {
    return config / space->parameters[parameter].stride % space->parameters[parameter].value_count;
}

uint64_t space_with_value(const struct space *space, uint64_t config, size_t parameter,
                          size_t value_index) {
    uint64_t stride = space->parameters[parameter].stride;
    return config - space_value_index(space, config, parameter) * stride + value_index * stride;
}

json_t *space_config_to_json(const struct space *space, uint64_t config) {
    json_t *values = json_object();
    for (size_t i = 0; i < space->parameter_count; i++) {
        const struct parameter *parameter = &space->parameters[i];
        json_object_set(values, parameter->name,
                        json_array_get(parameter->values, space_value_index(space, config, i)));
    }
    return values;
}

bool space_config_from_json(const struct space *space, const json_t *values, uint64_t *config) {
    *config = 0;
    for (size_t i = 0; i < space->parameter_count; i++) {
        const struct parameter *parameter = &space->parameters[i];
        size_t index = position_of(parameter->values, json_object_get(values, parameter->name));
        if (index == parameter->value_count)
            return false;
        *config += index * parameter->stride;
    }
    return true;
}
