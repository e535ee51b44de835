/* Reads the declaration of a tensor. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/runners/native/manifest.h"
#include "worker/runners/native/tensor.h"

static const char *const roles[] = {"input", "weight", "in_place", "output", "scratch"};
static const char *const kinds[] = {"normal", "uniform", "log_uniform"};

enum {
    MAX_RANK = 8
};

static const int64_t max_elements = INT64_C(1) << 40;

static size_t role_index(const json_t *declaration) {
    size_t index = 0;
    while (index < ARRAY_LENGTH(roles) &&
           !text_equal(roles[index], json_get_string(declaration, "role", NULL)))
        index++;
    return index;
}

enum tensor_role tensor_role_of(const json_t *declaration) {
    return (enum tensor_role)role_index(declaration);
}

static bool check_distribution(const json_t *declaration, enum format format, struct error *error) {
    int given = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
        const json_t *pair = json_object_get(declaration, kinds[i]);
        if (!pair)
            continue;
        if (++given > 1 || tensor_role_of(declaration) >= TENSOR_OUTPUT)
            return error_set(error, ERROR_INPUT,
                             "an output or scratch takes no distribution, and others only one");
        if (format_is_integer(format) && !text_equal(kinds[i], "uniform"))
            return error_set(error, ERROR_INPUT, "integers take only \"uniform\"");
        if (json_array_size(pair) != 2)
            return error_set(error, ERROR_INPUT, "\"%s\" must be a list of two numbers", kinds[i]);
    }
    return true;
}

bool tensor_check_declaration(const json_t *declaration, struct error *error) {
    if (!manifest_check_keys(declaration, "role, type, shape, normal, uniform, log_uniform", error))
        return false;
    if (role_index(declaration) == ARRAY_LENGTH(roles))
        return error_set(error, ERROR_INPUT,
                         "\"role\" must be input, weight, in_place, output or scratch");
    const char *type = json_get_string(declaration, "type", NULL);
    enum format format = FORMAT_BFLOAT16;
    if (!text_equal(type, "dtype") && !format_parse(type, &format))
        return error_set(error, ERROR_INPUT,
                         "\"type\" must be dtype, float32, float16, bfloat16, e4m3, int32, int8 "
                         "or uint8");
    size_t rank = json_array_size(json_object_get(declaration, "shape"));
    if (rank < 1 || rank > MAX_RANK)
        return error_set(error, ERROR_INPUT, "\"shape\" must be a list of 1 to %d sizes", MAX_RANK);
    return check_distribution(declaration, format, error);
}

bool tensor_shape_of(const json_t *declaration, const json_t *scope, const json_t *config,
                     struct tensor_shape *shape, struct error *error) {
    const char *type = json_get_string(declaration, "type", NULL);
    *shape = (struct tensor_shape){.rows = 1, .columns = 1};
    if (!format_parse(type, &shape->format) &&
        (!format_parse(json_get_string(scope, "dtype", NULL), &shape->format) ||
         format_size(shape->format) != 2))
        return error_set(error, ERROR_INPUT,
                         "type dtype needs a problem field \"dtype\" of bfloat16 or float16");
    size_t index;
    json_t *size;
    json_array_foreach (json_object_get(declaration, "shape"), index, size) {
        shape->rows *= shape->columns;
        int64_t value;
        if (!manifest_evaluate(size, scope, config, 1, max_elements / (int64_t)shape->rows, &value,
                               error))
            return error_prefix(error, "shape");
        shape->columns = (size_t)value;
    }
    shape->bytes = shape->rows * shape->columns * format_size(shape->format);
    return true;
}

static bool read_bound(const json_t *value, const json_t *scope, double *bound,
                       struct error *error) {
    *bound = json_number_value(value);
    if (json_is_number(value) ||
        (json_is_string(value) && text_to_real(json_string_value(value), bound)))
        return true;
    int64_t integer;
    if (!manifest_evaluate(value, scope, NULL, INT32_MIN, INT32_MAX, &integer, error))
        return false;
    *bound = (double)integer;
    return true;
}

static bool check_bounds(const struct distribution *distribution, enum format format,
                         struct error *error) {
    double low = format == FORMAT_UINT8 ? 0 : format == FORMAT_INT8 ? INT8_MIN : INT32_MIN;
    double high = format == FORMAT_UINT8 ? UINT8_MAX : -low - 1;
    if (distribution->kind != DISTRIBUTION_NORMAL && distribution->first > distribution->second)
        return error_set(error, ERROR_INPUT, "the lower bound comes first");
    if (distribution->kind == DISTRIBUTION_LOG_UNIFORM && distribution->first <= 0)
        return error_set(error, ERROR_INPUT, "the bounds must be positive");
    if (format_is_integer(format) && (distribution->first < low || distribution->second > high))
        return error_set(error, ERROR_INPUT, "the type holds %.0f to %.0f", low, high);
    return true;
}

bool tensor_distribution_of(const json_t *declaration, const json_t *scope, enum format format,
                            struct distribution *distribution, struct error *error) {
    bool integer = format_is_integer(format);
    *distribution = (struct distribution){integer ? DISTRIBUTION_BITS : DISTRIBUTION_NORMAL, 0, 1};
    for (size_t kind = 0; kind < ARRAY_LENGTH(kinds); kind++) {
        const json_t *pair = json_object_get(declaration, kinds[kind]);
        if (!pair)
            continue;
        distribution->kind = integer ? DISTRIBUTION_INTEGERS : kind;
        if (!read_bound(json_array_get(pair, 0), scope, &distribution->first, error) ||
            !read_bound(json_array_get(pair, 1), scope, &distribution->second, error) ||
            !check_bounds(distribution, format, error))
            return error_prefix(error, "%s", kinds[kind]);
    }
    return true;
}
