#include "engine/vllm/name.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/kernel/kernel.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct moe_dtype {
    const char *quant;
    const char *dtype;
    bool has_block;
} moe_dtypes[] = {
    {"none", "", false},
    {"fp8-block", "fp8_w8a8", true},
    {"fp8-tensor", "fp8_w8a8", false},
    {"w4a16", "int4_w4a16", false},
    {"w8a16", "int8_w8a16", false},
};

static bool add_size(struct text *name, const char *prefix, const json_t *problem, const char *key,
                     struct error *error) {
    int64_t size = json_get_int(problem, key, 0);
    if (size < 1)
        return error_set(error, ERROR_INPUT, "a file name needs the problem's %s", key);
    text_printf(name, "%s%" PRId64, prefix, size);
    return true;
}

static bool add_block(struct text *name, const json_t *problem, struct error *error) {
    if (!add_size(name, ",block_shape=[", problem, "block_n", error) ||
        !add_size(name, ",", problem, "block_k", error))
        return false;
    text_printf(name, "]");
    return true;
}

static bool add_dense(struct text *name, const json_t *problem, const char *device,
                      struct error *error) {
    if (!add_size(name, "N=", problem, "N", error) || !add_size(name, ",K=", problem, "K", error))
        return false;
    text_printf(name, ",device_name=%s,dtype=fp8_w8a8", device);
    return add_block(name, problem, error);
}

static bool add_moe(struct text *name, const json_t *problem, const char *device,
                    struct error *error) {
    if (!add_size(name, "E=", problem, "E", error) || !add_size(name, ",N=", problem, "N", error))
        return false;
    text_printf(name, ",device_name=%s", device);
    const char *quant = json_get_string(problem, "quant", "none");
    for (size_t i = 0; i < ARRAY_LENGTH(moe_dtypes); i++) {
        if (!text_equal(quant, moe_dtypes[i].quant))
            continue;
        if (*moe_dtypes[i].dtype)
            text_printf(name, ",dtype=%s", moe_dtypes[i].dtype);
        return !moe_dtypes[i].has_block || add_block(name, problem, error);
    }
    return error_set(error, ERROR_INPUT, "vLLM has no MoE file for quant \"%s\"", quant);
}

/* Escapes as URLs do, so that different words stay different. */
static void add_word(struct text *name, const char *word) {
    for (; *word; word++) {
        if (isalnum((unsigned char)*word) || strchr("-_.", *word))
            text_add(name, word, 1);
        else
            text_printf(name, "%%%02X", (unsigned char)*word);
    }
}

/* Sorted, because a problem's own key order does not survive the database. */
static void add_fields(struct text *name, const json_t *problem) {
    static const char *const leading[] = {"E", "N", "K"};
    char *sorted_text = json_canonical(problem);
    json_t *sorted = json_loads(sorted_text, 0, NULL);
    json_t *ordered = json_object();
    for (size_t i = 0; i < ARRAY_LENGTH(leading); i++)
        if (json_object_get(problem, leading[i]))
            json_object_set(ordered, leading[i], json_object_get(problem, leading[i]));
    json_object_update_missing(ordered, sorted);
    const char *key;
    json_t *value;
    json_object_foreach (ordered, key, value) {
        text_printf(name, ",");
        add_word(name, key);
        text_printf(name, "=");
        if (json_is_string(value))
            add_word(name, json_string_value(value));
        else
            text_printf(name, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    }
    json_decref(ordered);
    json_decref(sorted);
    free(sorted_text);
}

static void add_own(struct text *name, const char *kernel, const json_t *problem,
                    const char *device) {
    struct text fields = {0};
    add_fields(&fields, problem);
    text_printf(name, "kernel=");
    add_word(name, kernel);
    size_t rest = strlen(",device_name=.json") + strlen(device);
    if (name->length + fields.length + rest > VLLM_MAX_FILE_NAME) {
        char hash[HASH_TEXT_SIZE];
        hash_json(problem, hash);
        text_printf(name, ",problem=%s", hash);
    } else if (fields.length) {
        text_add(name, fields.data, fields.length);
    }
    text_printf(name, ",device_name=%s", device);
    text_free(&fields);
}

char *vllm_file_name(const char *rule, const char *kernel, const json_t *problem,
                     const char *reported_device, struct error *error) {
    bool moe = text_equal(rule, "vllm-moe");
    char *device = vllm_device_name(reported_device, moe, error);
    if (!device)
        return NULL;
    struct text name = {0};
    bool ok = true;
    if (moe)
        ok = add_moe(&name, problem, device, error);
    else if (text_equal(rule, "vllm-dense"))
        ok = add_dense(&name, problem, device, error);
    else
        add_own(&name, kernel, problem, device);
    free(device);
    text_printf(&name, ".json");
    if (ok && name.length > VLLM_MAX_FILE_NAME)
        ok = error_set(error, ERROR_INPUT, "the file name %.80s... is longer than %d bytes",
                       name.data, VLLM_MAX_FILE_NAME);
    if (ok)
        return text_take(&name);
    text_free(&name);
    return NULL;
}

static bool take(const char **cursor, const char *literal) {
    if (!text_starts_with(*cursor, literal))
        return false;
    *cursor += strlen(literal);
    return true;
}

static bool take_size(const char **cursor, const char *prefix, int64_t *size) {
    if (!take(cursor, prefix) || **cursor < '1' || **cursor > '9')
        return false;
    for (*size = 0; isdigit((unsigned char)**cursor) && *size <= MAX_DIMENSION; ++*cursor)
        *size = *size * 10 + (**cursor - '0');
    return *size <= MAX_DIMENSION;
}

static bool take_word(const char **cursor, const char *prefix, char *word) {
    if (!take(cursor, prefix))
        return false;
    size_t length = strcspn(*cursor, ",");
    memcpy(word, *cursor, length);
    word[length] = '\0';
    *cursor += length;
    return true;
}

static bool cut_suffix(char *text, const char *suffix) {
    if (!text_ends_with(text, suffix))
        return false;
    text[strlen(text) - strlen(suffix)] = '\0';
    return true;
}

/* Returns what was expected where the name goes astray, or NULL. */
static const char *parse_fields(const char *cursor, struct vllm_name *name) {
    if (take_word(&cursor, "kernel=", name->kernel)) {
        name->kind = VLLM_FILE_TUNEFLEET;
        cursor = strstr(cursor, ",device_name=");
        return cursor && take_word(&cursor, ",device_name=", name->device) ? NULL : "device_name=";
    }
    bool moe = name->kind == VLLM_FILE_MOE;
    if (!take_size(&cursor, moe ? "E=" : "N=", moe ? &name->experts : &name->n) ||
        !take_size(&cursor, moe ? ",N=" : ",K=", moe ? &name->n : &name->k))
        return "\"N=..,K=..\" or \"E=..,N=..\" at its start, with sizes from 1 to 16777216";
    if (!take_word(&cursor, ",device_name=", name->device))
        return "\",device_name=\" after the sizes";
    if (take_word(&cursor, ",dtype=", name->dtype) && !*name->dtype)
        return "a word after \"dtype=\"";
    if (text_starts_with(cursor, ",block_shape=")) {
        bool first = take_size(&cursor, ",block_shape=[", &name->block_n);
        name->spaced_block = text_starts_with(cursor, ", ");
        if (!first || !take_size(&cursor, name->spaced_block ? ", " : ",", &name->block_k) ||
            !take(&cursor, "]"))
            return "a block shape such as [128,128]";
    }
    name->per_channel = take(&cursor, ",per_channel_quant=True");
    if (take_word(&cursor, ",backend=", name->backend) && !*name->backend)
        return "a word after \"backend=\"";
    return *cursor ? "only dtype and block_shape, in that order, after the device name" : NULL;
}

bool vllm_name_parse(const char *file_name, struct vllm_name *name, struct error *error) {
    *name = (struct vllm_name){.kind = *file_name == 'E' ? VLLM_FILE_MOE : VLLM_FILE_DENSE};
    size_t length = strlen(file_name);
    const char *expected = "at most 255 bytes of UTF-8, without '/'";
    if (length <= VLLM_MAX_FILE_NAME && text_is_utf8(file_name, length) &&
        !strchr(file_name, '/')) {
        char stem[VLLM_MAX_FILE_NAME + 1];
        memcpy(stem, file_name, length + 1);
        expected = "\".json\" at its end";
        if (cut_suffix(stem, ".json")) {
            name->down = name->kind == VLLM_FILE_MOE && cut_suffix(stem, "_down");
            expected = parse_fields(stem, name);
        }
    }
    if (expected)
        return error_set(error, ERROR_INPUT, "not the name of a config file: expected %s",
                         expected);
    return true;
}

static const char *moe_quant(const struct vllm_name *name) {
    for (size_t i = 0; i < ARRAY_LENGTH(moe_dtypes); i++)
        if (text_equal(name->dtype, moe_dtypes[i].dtype) &&
            moe_dtypes[i].has_block == (name->block_n > 0))
            return moe_dtypes[i].quant;
    return NULL;
}

json_t *vllm_name_problem(const struct vllm_name *name, struct error *error) {
    if (name->kind == VLLM_FILE_TUNEFLEET || *name->backend) {
        error_set(error, ERROR_INPUT, "the file is for the %s%s kernel, not vLLM's Triton kernel",
                  name->kernel, name->backend);
        return NULL;
    }
    if (name->down || name->per_channel) {
        error_set(error, ERROR_INPUT, "tunefleet does not tune %s files",
                  name->down ? "_down" : "per_channel_quant");
        return NULL;
    }
    json_int_t n = name->n, block_n = name->block_n, block_k = name->block_k;
    if (name->kind == VLLM_FILE_DENSE && text_equal(name->dtype, "fp8_w8a8") && block_n)
        return json_pack("{sIsIsIsI}", "N", n, "K", (json_int_t)name->k, "block_n", block_n,
                         "block_k", block_k);
    if (name->kind == VLLM_FILE_MOE && moe_quant(name))
        return json_pack("{sIsIsssIsI}", "E", (json_int_t)name->experts, "N", n, "quant",
                         moe_quant(name), "block_n", block_n, "block_k", block_k);
    error_set(error, ERROR_INPUT, "tunefleet has no kernel for %s%s %s a block shape",
              *name->dtype ? "dtype=" : "unquantised weights", name->dtype,
              block_n ? "with" : "without");
    return NULL;
}
