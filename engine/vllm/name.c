#include "engine/vllm/name.h"

#include "common/base/json.h"
#include "common/kernel/kernel.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

bool name_take(const char **cursor, const char *literal) {
    if (!text_starts_with(*cursor, literal))
        return false;
    *cursor += strlen(literal);
    return true;
}

bool name_take_size(const char **cursor, const char *prefix, int64_t *size) {
    if (!name_take(cursor, prefix) || **cursor < '1' || **cursor > '9')
        return false;
    for (*size = 0; isdigit((unsigned char)**cursor) && *size <= MAX_DIMENSION; ++*cursor)
        *size = *size * 10 + (**cursor - '0');
    return *size <= MAX_DIMENSION;
}

bool name_take_word(const char **cursor, const char *prefix, char *word) {
    if (!name_take(cursor, prefix))
        return false;
    size_t length = strcspn(*cursor, ",");
    memcpy(word, *cursor, length);
    word[length] = '\0';
    *cursor += length;
    return true;
}

void name_stem(const struct file_name *name, char stem[LAYOUT_MAX_FILE_NAME + 1]) {
    snprintf(stem, LAYOUT_MAX_FILE_NAME + 1, "%.*s", (int)(strlen(name->text) - strlen(".json")),
             name->text);
}

const char *name_parse_last_device(struct file_name *name) {
    char stem[LAYOUT_MAX_FILE_NAME + 1];
    name_stem(name, stem);
    const char *cursor = strstr(stem, ",device_name=");
    return cursor && name_take_word(&cursor, ",device_name=", name->device) ? NULL : "device_name=";
}

bool name_add_size(struct text *name, const char *prefix, const json_t *problem, const char *key,
                   struct error *error) {
    int64_t size = json_get_int(problem, key, 0);
    if (size < 1)
        return error_set(error, ERROR_INPUT, "a file name needs the problem's %s", key);
    text_printf(name, "%s%" PRId64, prefix, size);
    return true;
}

bool name_add_block(struct text *name, const json_t *problem, struct error *error) {
    if (!name_add_size(name, ",block_shape=[", problem, "block_n", error) ||
        !name_add_size(name, ",", problem, "block_k", error))
        return false;
    text_printf(name, "]");
    return true;
}

char *name_finish(struct text *name, bool ok) {
    text_printf(name, ".json");
    if (ok)
        return text_take(name);
    text_free(name);
    return NULL;
}

const char *gemm_name_parse(const char *stem, const char *first, const char *second,
                            struct gemm_name *name) {
    *name = (struct gemm_name){0};
    const char *cursor = stem;
    if (!name_take_size(&cursor, first, &name->sizes[0]) ||
        !name_take_size(&cursor, second, &name->sizes[1]))
        return "\"N=..,K=..\" or \"E=..,N=..\" at its start, with sizes from 1 to 16777216";
    if (!name_take_word(&cursor, ",device_name=", name->device))
        return "\",device_name=\" after the sizes";
    if (name_take_word(&cursor, ",dtype=", name->dtype) && !*name->dtype)
        return "a word after \"dtype=\"";
    if (text_starts_with(cursor, ",block_shape=")) {
        bool opened = name_take_size(&cursor, ",block_shape=[", &name->block_n);
        name->spaced_block = text_starts_with(cursor, ", ");
        if (!opened || !name_take_size(&cursor, name->spaced_block ? ", " : ",", &name->block_k) ||
            !name_take(&cursor, "]"))
            return "a block shape such as [128,128]";
    }
    name->per_channel = name_take(&cursor, ",per_channel_quant=True");
    if (name_take_word(&cursor, ",backend=", name->backend) && !*name->backend)
        return "a word after \"backend=\"";
    return *cursor ? "only dtype and block_shape, in that order, after the device name" : NULL;
}

void gemm_name_lint(struct config_file *file, const struct gemm_name *name) {
    if (name->spaced_block || name->per_channel)
        file->foreign_sign = "the spelling of its name";
    if (name->spaced_block)
        config_file_report(
            file, SEVERITY_ERROR, "sglang-name", -1,
            "the space in block_shape is SGLang's spelling, which vLLM never looks for");
    if (name->per_channel)
        config_file_report(file, SEVERITY_ERROR, "sglang-name", -1,
                           "per_channel_quant is SGLang's spelling, which vLLM never looks for");
}

bool gemm_name_tunable(const struct gemm_name *name, bool known, struct error *error) {
    if (*name->backend)
        return error_set(error, ERROR_INPUT,
                         "the file is for the %s kernel, not vLLM's Triton kernel", name->backend);
    if (name->per_channel)
        return error_set(error, ERROR_INPUT, "tunefleet does not tune per_channel_quant files");
    return known ||
           error_set(error, ERROR_INPUT, "tunefleet has no kernel for %s%s %s a block shape",
                     *name->dtype ? "dtype=" : "unquantised weights", name->dtype,
                     name->block_n ? "with" : "without");
}
