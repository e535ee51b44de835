/* The files of vLLM's selective_state_update: one for each head size, state size and state type.
 * Their keys count sequences times heads, so layers with any number of heads share one. */
#include "common/base/json.h"
#include "engine/vllm/flat.h"
#include "engine/vllm/launch.h"
#include "engine/vllm/name.h"

#include <glib.h>
#include <string.h>

struct mamba_name {
    int64_t headdim, dstate;
    char device[LAYOUT_MAX_FILE_NAME + 1];
    char dtype[LAYOUT_MAX_FILE_NAME + 1];
};

/* The kernel sees only the width of a state's elements. */
static const char *named_dtype(const char *dtype) {
    return text_equal(dtype, "bfloat16") ? "float16" : dtype;
}

static bool is_state_dtype(const char *dtype) {
    return text_is_choice(dtype, "float16|float32");
}

static char *file_name(const char *kernel, const json_t *problem, const char *device,
                       struct error *error) {
    (void)kernel;
    const char *dtype = named_dtype(json_get_string(problem, "cache_dtype", ""));
    struct text name = {0};
    bool ok =
        name_add_size(&name, "headdim=", problem, "headdim", error) &&
        name_add_size(&name, ",dstate=", problem, "dstate", error) &&
        (is_state_dtype(dtype) ||
         error_set(error, ERROR_INPUT, "vLLM has no Mamba file for cache_dtype \"%s\"", dtype));
    text_printf(&name, ",device_name=%s,cache_dtype=%s", device, dtype);
    return name_finish(&name, ok);
}

static const char *parse(const struct file_name *name, struct mamba_name *parts) {
    char stem[LAYOUT_MAX_FILE_NAME + 1];
    name_stem(name, stem);
    const char *cursor = stem;
    *parts = (struct mamba_name){0};
    bool ok = name_take_size(&cursor, "headdim=", &parts->headdim) &&
              name_take_size(&cursor, ",dstate=", &parts->dstate) &&
              name_take_word(&cursor, ",device_name=", parts->device) &&
              name_take_word(&cursor, ",cache_dtype=", parts->dtype) && !*cursor;
    return ok ? NULL : "headdim=..,dstate=..,device_name=..,cache_dtype=.., in that order";
}

static const char *parse_name(struct file_name *name) {
    struct mamba_name parts;
    const char *expected = parse(name, &parts);
    memcpy(name->device, parts.device, sizeof name->device);
    return expected;
}

/* With one head, an entry's batch size is its key. */
static json_t *name_problem(const struct file_name *name, struct error *error) {
    struct mamba_name parts;
    parse(name, &parts);
    if (is_state_dtype(parts.dtype))
        return json_pack("{sI sI ss si}", "headdim", (json_int_t)parts.headdim, "dstate",
                         (json_int_t)parts.dstate, "cache_dtype", parts.dtype, "heads", 1);
    error_set(error, ERROR_INPUT,
              "vLLM never looks for cache_dtype=%s: it writes float32, or float16 for both 16-bit "
              "types",
              parts.dtype);
    return NULL;
}

static void lint_name(struct config_file *file) {
    struct error fault;
    json_t *problem = name_problem(&file->name, &fault);
    if (!problem)
        config_file_report(file, SEVERITY_ERROR, "dead-dtype", -1, "%s", fault.message);
    json_decref(problem);
}

static struct entry_keys keys(const json_t *problem, int64_t batch) {
    return (struct entry_keys){{batch * json_get_int(problem, "heads", 1)}};
}

static json_t *read_entry(struct config_file *file, int64_t batch, const json_t *entry) {
    struct entry_check check = launch_begin(file, batch);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)entry, key, value) {
        if (text_is_choice(key, "BLOCK_SIZE_M|num_warps"))
            launch_check_value(&check, key, VALUE_POWER_OF_TWO, value);
        else
            launch_report_ignored(&check, key);
    }
    launch_require(&check, entry, "BLOCK_SIZE_M", "");
    launch_require(&check, entry, "num_warps", "");
    return launch_end(&check);
}

static void read_file(struct config_file *file, json_t *content) {
    flat_read(file, content, &(struct flat_reader){read_entry});
}

static char *render(const struct file_entry *entries, size_t count, const json_t *notes) {
    g_autofree struct file_entry *keyed = g_memdup2(entries, count * sizeof *entries);
    for (size_t i = 0; i < count; i++)
        keyed[i].batch = keys(entries[i].problem, entries[i].batch).at[0];
    return flat_render(keyed, count, notes);
}

const struct layout layout_mamba = {
    .id = "vllm-mamba",
    .kernel = "vllm-mamba-decode",
    .kind = "mamba",
    .layers = "Mamba layers",
    .pattern = "headdim=*.json",
    .fields = (const char *const[]){"headdim", "dstate", "cache_dtype", "heads", NULL},
    .many_problems = true,
    .decode_only = true,
    .in_config_folder = true,
    .package_folder = "model_executor/layers/mamba/ops/configs/selective_state_update",
    .file_name = file_name,
    .parse_name = parse_name,
    .name_problem = name_problem,
    .keys = keys,
    .lint_name = lint_name,
    .read = read_file,
    .render = render,
};
