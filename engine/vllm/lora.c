/* The files of vLLM's LoRA kernels: one for each card and step, with every layer's shape in it.
 *
 * vLLM takes the nearest key at each level, raises on a count of slices that the file lacks, and
 * never falls back to its default. So a rendered file surrounds what was timed with that default:
 * a layer gets a timed config only if its own shape was timed, near its batch size. */
#include "engine/vllm/lora.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/kernel/kernel.h"
#include "engine/vllm/flat.h"
#include "engine/vllm/launch.h"
#include "engine/vllm/name.h"

#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum level {
    LEVEL_ADAPTERS,
    LEVEL_SLICES,
    LEVEL_M,
    LEVEL_K,
    LEVEL_N,
    LEVEL_INTERMEDIATE, /* only in the files of experts */
};

enum {
    MAX_SLICES = 16, /* the projections that one layer packs */
    REACH = 2,       /* an entry serves batch sizes within this factor of its own */
};

/* A problem says which step it is: "add_inputs" marks an expand, and "step" one of experts. */
static const struct step {
    const char *suffix;
    const struct layout *layout;
    bool shrinks;
    int add_inputs;
    const char *of_experts;
} steps[] = {
    {"_FUSED_MOE_LORA_W13_SHRINK.json", &layout_lora_moe, true, -1, "w13_shrink"},
    {"_FUSED_MOE_LORA_W13_EXPAND.json", &layout_lora_moe, false, -1, "w13_expand"},
    {"_FUSED_MOE_LORA_W2_SHRINK.json", &layout_lora_moe, true, -1, "w2_shrink"},
    {"_FUSED_MOE_LORA_W2_EXPAND.json", &layout_lora_moe, false, -1, "w2_expand"},
    {"_EXPAND_TRUE.json", &layout_lora_expand, false, 1},
    {"_EXPAND_FALSE.json", &layout_lora_expand, false, 0},
    {"_SHRINK.json", &layout_lora_shrink, true, -1},
};

static const struct step *step_of_problem(const json_t *problem) {
    size_t i = 0;
    while (i + 1 < ARRAY_LENGTH(steps) &&
           !(text_equal(steps[i].of_experts, json_get_string(problem, "step", NULL)) &&
             steps[i].add_inputs == json_get_int(problem, "add_inputs", -1)))
        i++;
    return &steps[i];
}

static const struct step *step_of_name(const struct file_name *name) {
    for (size_t i = 0; i < ARRAY_LENGTH(steps); i++)
        if (steps[i].layout == name->layout && text_ends_with(name->text, steps[i].suffix))
            return &steps[i];
    return NULL;
}

static enum level last_level(const struct step *step) {
    return step->of_experts ? LEVEL_INTERMEDIATE : LEVEL_N;
}

/* The dense kernels count a slot for tokens without an adapter. */
static int64_t extra_adapters(const struct step *step) {
    return !step->of_experts;
}

static enum level rank_level(const struct step *step) {
    return step->layout == &layout_lora_shrink ? LEVEL_N : LEVEL_K;
}

static enum level hidden_level(const struct step *step) {
    return rank_level(step) == LEVEL_N ? LEVEL_K : LEVEL_N;
}

static char *spell_device(char *word) {
    return g_strdelimit(word, "-", '_');
}

static char *file_name(const char *kernel, const json_t *problem, const char *device,
                       struct error *error) {
    (void)kernel, (void)error;
    return xasprintf("%s%s", device, step_of_problem(problem)->suffix);
}

static const char *parse_name(struct file_name *name) {
    const struct step *step = step_of_name(name);
    if (!step)
        return "_SHRINK, _EXPAND_TRUE, _EXPAND_FALSE or _FUSED_MOE_LORA_{W13,W2}_{SHRINK,EXPAND} "
               "after the device of a LoRA file";
    memcpy(name->device, name->text, strlen(name->text) - strlen(step->suffix));
    return NULL;
}

static json_t *name_problem(const struct file_name *name, struct error *error) {
    (void)error;
    const struct step *step = step_of_name(name);
    return json_pack("{ss* so*}", "step", step->of_experts, "add_inputs",
                     step->add_inputs < 0 ? NULL : json_integer(step->add_inputs));
}

static struct entry_keys keys_of(const json_t *problem, int64_t batch) {
    const struct step *step = step_of_problem(problem);
    struct entry_keys keys = {{
        [LEVEL_ADAPTERS] = json_get_int(problem, "max_loras", 1) + extra_adapters(step),
        [LEVEL_SLICES] = json_get_int(problem, "slices", 1),
        [LEVEL_M] = batch,
        [LEVEL_INTERMEDIATE] = json_get_int(problem, "intermediate", 0),
    }};
    keys.at[rank_level(step)] = json_get_int(problem, "rank", 0);
    keys.at[hidden_level(step)] = json_get_int(problem, "hidden", 0);
    return keys;
}

static json_t *problem_at(const struct config_file *file, const struct step *step,
                          const struct entry_keys *keys) {
    const int64_t *at = keys->at;
    json_t *problem =
        json_pack("{sI sI sI sI so*}", "hidden", (json_int_t)at[hidden_level(step)], "rank",
                  (json_int_t)at[rank_level(step)], "slices", (json_int_t)at[LEVEL_SLICES],
                  "max_loras", (json_int_t)(at[LEVEL_ADAPTERS] - extra_adapters(step)),
                  "intermediate", step->of_experts ? json_integer(at[LEVEL_INTERMEDIATE]) : NULL);
    json_object_update(problem, file->problem);
    return problem;
}

/* What vLLM 0.35 launches without a file. */
static json_t *default_at(const struct step *step, const struct entry_keys *keys) {
    int rank = 1;
    while (rank < keys->at[rank_level(step)] && rank < 64)
        rank *= 2;
    bool few = keys->at[LEVEL_M] < 128;
    if (step->of_experts)
        return json_pack("{si si si si si si si}", "block_m", 64, "block_n",
                         step->shrinks ? rank : 64, "block_k",
                         step->shrinks ? 32 : CLAMP(rank, 16, 32), "num_warps", 4, "num_stages", 3,
                         "group_size_m", 8, "split_k", 1);
    if (step->shrinks)
        return json_pack("{si si si si si si si si}", "block_m", 32, "block_n", 16, "block_k",
                         few ? 256 : 32, "split_k", few ? 64 : 8, "num_warps", 4, "num_ctas", 1,
                         "group_size_m", 8, "num_stages", 2);
    return json_pack("{si si si si si si}", "block_m", 64, "block_n",
                     keys->at[LEVEL_SLICES] > 1 ? 64 : 128, "block_k", 32, "num_warps", 4,
                     "num_ctas", 1, "num_stages", 2);
}

/* The experts' launcher also takes the upper-case keys of MoE files. */
static char *plain_key(const struct step *step, const char *key) {
    if (!step->of_experts)
        return xstrdup(key);
    g_autofree char *lower = g_ascii_strdown(key, -1);
    return text_starts_with(lower, "block_size_")
               ? xasprintf("block_%s", lower + strlen("block_size_"))
               : xstrdup(lower);
}

static void read_entry(struct config_file *file, const struct step *step,
                       const struct entry_keys *keys, json_t *entry) {
    struct entry_check check = launch_begin(file, keys->at[LEVEL_M]);
    json_t *usual = default_at(step, keys), *value;
    const char *written;
    json_object_foreach (entry, written, value) {
        g_autofree char *key = plain_key(step, written);
        if (json_object_get(usual, key))
            launch_check_value(&check, key,
                               text_is_choice(key, "block_m|block_n|block_k|num_warps")
                                   ? VALUE_POWER_OF_TWO
                               : text_equal(key, "num_stages") ? VALUE_COUNT
                                                               : VALUE_POSITIVE,
                               value);
        else if (!json_is_null(value))
            launch_report_ignored(&check, written);
    }
    json_object_foreach (usual, written, value)
        if (!step->of_experts && !text_equal(written, "group_size_m"))
            launch_require(&check, entry, written, "");
    launch_check_shared_memory(&check, (const char *[]){"block_m", "block_n", "block_k"}, 2, 2);
    json_t *config = launch_end(&check);
    if (config) {
        json_t *problem = problem_at(file, step, keys);
        /* The key of no adapters marks stock's own configs (lora_experts.h). */
        bool filler = json_equal(config, usual) || !keys->at[LEVEL_ADAPTERS];
        config_file_add(file, problem, check.batch, config)->filler = filler;
        json_decref(problem);
    }
    json_decref(usual);
}

static void read_level(struct config_file *file, const struct step *step, enum level level,
                       struct entry_keys keys, json_t *node) {
    static const char *const names[] = {"max_loras", "slices", "m", "k", "n", "intermediate size"};
    const char *key;
    json_t *child;
    json_object_foreach (node, key, child) {
        int64_t *number = &keys.at[level];
        if (!flat_parse_key(key, number) || *number < 0 || *number > MAX_DIMENSION)
            config_file_report(file, SEVERITY_ERROR, "metadata-key", -1,
                               "vLLM fails on the key \"%.60s\", where a LoRA file has its %s", key,
                               names[level]);
        else if (!json_object_size(child))
            config_file_report(file, SEVERITY_ERROR, "value", -1,
                               "vLLM fails on the %s %" PRId64 ": it must lead to an object with "
                               "members",
                               names[level], *number);
        else if (level == last_level(step))
            read_entry(file, step, &keys, child);
        else
            read_level(file, step, level + 1, keys, child);
    }
}

static void read_file(struct config_file *file, json_t *content) {
    if (!json_object_size(content))
        config_file_report(file, SEVERITY_WARNING, "coverage", -1,
                           "there are no entries, so vLLM uses its default");
    read_level(file, step_of_name(&file->name), LEVEL_ADAPTERS, (struct entry_keys){0}, content);
}

/* A timed entry, and the batch sizes that it serves. */
struct timed {
    struct entry_keys keys;
    json_t *config;
    int64_t least, most;
    bool open_below, open_above; /* no entry of its shape serves the next size */
};

/* The entries ascend, so the last one seen of a shape is the next smaller. */
static struct timed *with_reach(const struct file_entry *entries, size_t count) {
    struct timed *all = xcalloc(count + 1, sizeof *all);
    g_autoptr(GHashTable) last =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    for (size_t i = 0; i < count; i++) {
        int64_t batch = entries[i].batch;
        all[i] = (struct timed){keys_of(entries[i].problem, batch),
                                entries[i].config,
                                (batch + REACH - 1) / REACH,
                                MIN(batch * REACH, MAX_DIMENSION),
                                true,
                                true};
        struct entry_keys shape = keys_of(entries[i].problem, 0);
        GBytes *key = g_bytes_new(&shape, sizeof shape);
        struct timed *smaller = g_hash_table_lookup(last, key);
        if (smaller && smaller->most + 1 >= all[i].least) {
            smaller->most = MIN(smaller->most, (smaller->keys.at[LEVEL_M] + batch) / 2);
            all[i].least = smaller->most + 1;
            smaller->open_above = all[i].open_below = false;
        }
        g_hash_table_insert(last, key, &all[i]);
    }
    return all;
}

static int compare_numbers(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

void lora_add_border(GArray *keys, int64_t below) {
    g_array_append_vals(keys, (int64_t[]){MAX(below, 1), MIN(below + 1, MAX_DIMENSION)}, 2);
}

void lora_sort_keys(GArray *keys) {
    g_array_sort(keys, compare_numbers);
    size_t kept = 0;
    for (size_t i = 0; i < keys->len; i++)
        if (!kept || g_array_index(keys, int64_t, kept - 1) != g_array_index(keys, int64_t, i))
            g_array_index(keys, int64_t, kept++) = g_array_index(keys, int64_t, i);
    g_array_set_size(keys, kept);
}

static GArray *level_keys(const struct step *step, enum level level, const GPtrArray *entries) {
    GArray *keys = g_array_new(false, false, sizeof(int64_t));
    for (size_t i = 0; i < entries->len; i++) {
        const struct timed *entry = entries->pdata[i];
        int64_t key = entry->keys.at[level];
        g_array_append_val(keys, key);
        if (level != LEVEL_M || entry->open_below)
            lora_add_border(keys, (level == LEVEL_M ? entry->least : key) - 1);
        if (level != LEVEL_M || entry->open_above)
            lora_add_border(keys, level == LEVEL_M ? entry->most : key);
    }
    /* These are the borders of `default_at`. */
    for (int64_t slices = 1; level == LEVEL_SLICES && slices < MAX_SLICES; slices++)
        lora_add_border(keys, slices);
    for (int64_t rank = 1; step->of_experts && level == LEVEL_K && rank < 64; rank *= 2)
        lora_add_border(keys, rank);
    if (step->layout == &layout_lora_shrink && level == LEVEL_M)
        lora_add_border(keys, 127);
    if (!keys->len)
        lora_add_border(keys, 0);
    lora_sort_keys(keys);
    return keys;
}

static void write_entry(struct text *file, json_t *config, const GPtrArray *entries) {
    if (entries->len)
        json_object_update(config, ((const struct timed *)entries->pdata[0])->config);
    g_autofree char *line = json_dumps(config, JSON_ENSURE_ASCII);
    text_printf(file, "%s", line);
    json_decref(config);
}

static void write_level(struct text *file, const struct step *step, enum level level,
                        struct entry_keys path, const GPtrArray *entries) {
    g_autoptr(GArray) keys = level_keys(step, level, entries);
    for (size_t i = 0; i < keys->len; i++) {
        int64_t key = g_array_index(keys, int64_t, i);
        path.at[level] = key;
        g_autoptr(GPtrArray) below = g_ptr_array_new();
        for (size_t j = 0; j < entries->len; j++) {
            struct timed *entry = entries->pdata[j];
            if (level == LEVEL_M ? entry->least <= key && key <= entry->most
                                 : entry->keys.at[level] == key)
                g_ptr_array_add(below, entry);
        }
        text_printf(file, "%s\n%*s\"%" PRId64 "\": ", i ? "," : "{", (int)level + 1, "", key);
        if (level == last_level(step))
            write_entry(file, default_at(step, &path), below);
        else
            write_level(file, step, level + 1, path, below);
    }
    text_printf(file, "\n%*s}", (int)level, "");
}

/* vLLM takes no key but numbers here, so the notes are left out. */
static char *render(const struct file_entry *entries, size_t count, const json_t *notes) {
    (void)notes;
    if (!count)
        return xstrdup("{}\n");
    g_autofree struct timed *timed = with_reach(entries, count);
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(all, &timed[i]);
    struct text file = {0};
    write_level(&file, step_of_problem(entries[0].problem), LEVEL_ADAPTERS, (struct entry_keys){0},
                all);
    text_printf(&file, "\n");
    return text_take(&file);
}

static const char *const recorded[] = {"hidden",     "rank", "slices",       "max_loras",
                                       "add_inputs", "step", "intermediate", NULL};

#define LORA_LAYOUT(name, names, what)                                                             \
    {                                                                                              \
        .id = (name), .kernel = (name), .kind = "lora", .layers = (what), .pattern = (names),      \
        .fields = recorded, .many_problems = true, .in_config_folder = true,                       \
        .spell_device = spell_device, .file_name = file_name, .parse_name = parse_name,            \
        .name_problem = name_problem, .keys = keys_of, .exact_keys = 1 << LEVEL_SLICES,            \
        .read = read_file, .render = render,                                                       \
    }

const struct layout layout_lora_moe =
    LORA_LAYOUT("vllm-lora-moe", "*_FUSED_MOE_LORA_*.json", "LoRA layers of experts");
const struct layout layout_lora_expand =
    LORA_LAYOUT("vllm-lora-expand", "*_EXPAND*.json", "LoRA expands");
const struct layout layout_lora_shrink =
    LORA_LAYOUT("vllm-lora-shrink", "*_SHRINK.json", "LoRA shrinks");
