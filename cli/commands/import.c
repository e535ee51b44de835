#include "cli/command.h"
#include "cli/session.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/table.h"
#include "coordinator/release/devices.h"
#include "engine/vllm/config.h"

#include <stdlib.h>
#include <string.h>

static const struct option_spec import_options[] = {
    {"as-device", OPTION_TEXT, "NAME",
     "file them under this device instead of the one in their names, to seed its search"},
    {0},
};

struct batch {
    const struct options *options;
    json_t *files;   /* [{"name", "content"}] */
    json_t *skipped; /* [{"path", "reason"}] */
    json_int_t rejected_entries;
};

static bool is_error(const json_t *finding) {
    return text_equal(json_get_string(finding, "severity", NULL), "error");
}

static bool check_usable(const struct vllm_config *config, const char *name, struct error *error) {
    struct vllm_name parsed;
    json_t *problem =
        vllm_name_parse(name, &parsed, error) ? vllm_name_problem(&parsed, error) : NULL;
    char *device = problem ? vllm_device_name(parsed.device, false, error) : NULL;
    bool named = device;
    json_decref(problem);
    free(device);
    if (!named || json_array_size(config->entries))
        return named;
    size_t i;
    json_t *finding;
    json_array_foreach (config->findings, i, finding)
        if (is_error(finding))
            return error_set(error, ERROR_INPUT, "no usable entry: %s",
                             json_get_string(finding, "message", ""));
    return error_set(error, ERROR_INPUT, "it has no entries");
}

static void warn_of_rejected(struct batch *batch, const char *path,
                             const struct vllm_config *config) {
    json_t *all = json_object(), *finding, *size;
    size_t i, j;
    json_array_foreach (config->findings, i, finding) {
        struct text lost = {0};
        json_array_foreach (json_object_get(finding, "batches"), j, size) {
            if (!is_error(finding) ||
                json_find_int(config->entries, "batch", json_integer_value(size)))
                continue;
            char *key = json_compact(size);
            json_object_set(all, key, size);
            text_printf(&lost, "%s%s", lost.length ? "," : "", key);
            free(key);
        }
        if (lost.length)
            log_warning("%s: left out M=%s: %s", path, lost.data,
                        json_get_string(finding, "message", ""));
        text_free(&lost);
    }
    batch->rejected_entries += (json_int_t)json_object_size(all);
    json_decref(all);
}

static bool for_another_device(const struct batch *batch, const char *name) {
    const char *wanted = options_text(batch->options, "device");
    struct vllm_name parsed;
    struct error ignored;
    return wanted && vllm_name_parse(name, &parsed, &ignored) &&
           !devices_match(parsed.device, wanted) &&
           !vllm_device_same(parsed.device, wanted, parsed.kind == VLLM_FILE_MOE);
}

static bool add_file(struct batch *batch, const char *path, struct error *error) {
    const char *name = basename(path);
    if (for_another_device(batch, name))
        return true;
    struct text content = {0};
    struct vllm_config config = {0};
    bool ok = file_read_text(path, VLLM_MAX_CONFIG_BYTES, &content, error);
    if (ok) {
        vllm_config_parse(name, content.data, content.length, &config);
        ok = check_usable(&config, name, error) || error_prefix(error, "%s", path);
    }
    if (ok) {
        warn_of_rejected(batch, path, &config);
        json_array_append_new(batch->files,
                              json_pack("{ss ss}", "name", name, "content", content.data));
    }
    vllm_config_free(&config);
    text_free(&content);
    return ok;
}

/* A folder may hold files of other kernels. A file that is named must be usable. */
static bool add_argument(struct batch *batch, const char *argument, struct error *error) {
    json_t *paths = json_array(), *path;
    bool ok = vllm_config_list(argument, paths, error);
    size_t i;
    json_array_foreach (paths, i, path) {
        if (!ok || add_file(batch, json_string_value(path), error) ||
            !(ok = folder_exists(argument)))
            continue;
        json_array_append_new(batch->skipped,
                              json_pack("{so so}", "path", json_text(json_string_value(path)),
                                        "reason", json_text(error->message)));
    }
    json_decref(paths);
    return ok;
}

/* What a message about a file says after its path. */
static const char *cause_of(const json_t *skipped) {
    const char *reason = json_get_string(skipped, "reason", ""),
               *path = json_get_string(skipped, "path", "");
    return text_starts_with(reason, path) && text_starts_with(reason + strlen(path), ": ")
               ? reason + strlen(path) + 2
               : reason;
}

/* One line for each cause, since vLLM's own folders have dozens of such files. */
static void warn_of_skipped(const json_t *skipped) {
    json_t *causes = json_object(), *item;
    size_t i;
    json_array_foreach (skipped, i, item) {
        if (!json_object_get(causes, cause_of(item)))
            json_object_set_new(causes, cause_of(item), json_array());
        json_array_append(json_object_get(causes, cause_of(item)), json_object_get(item, "path"));
    }
    const char *cause;
    json_object_foreach (causes, cause, item) {
        const char *first = json_string_value(json_array_get(item, 0));
        if (json_array_size(item) == 1)
            log_warning("skipped %s: %s", first, cause);
        else
            log_warning("skipped %s and %zu more (--json lists them): %s", first,
                        json_array_size(item) - 1, cause);
    }
    json_decref(causes);
}

static bool gather(struct batch *batch, struct error *error) {
    const char *as_device = options_text(batch->options, "as-device");
    char *spelt = as_device ? vllm_device_name(as_device, false, error) : NULL;
    bool ok = !as_device || spelt || error_prefix(error, "--as-device");
    free(spelt);
    for (size_t i = 0; ok && i < options_count(batch->options, NULL); i++)
        ok = add_argument(batch, options_at(batch->options, NULL, i), error);
    warn_of_skipped(batch->skipped);
    const char *device = options_text(batch->options, "device");
    return ok && (json_array_size(batch->files) ||
                  error_set(error, ERROR_INPUT, "there is no usable file%s%s",
                            device ? " for the device " : "", device ? device : ""));
}

static void print_results(const json_t *results, const struct batch *batch) {
    struct table *table = table_new("device|>files|>imported|>unchanged|>measured before|release");
    size_t i;
    json_t *result;
    json_array_foreach (results, i, result) {
        table_cell(table, "%s", json_get_string(result, "device_model", ""));
        table_cell(table, "%lld", (long long)json_get_int(result, "files", 0));
        table_cell(table, "%lld", (long long)json_get_int(result, "imported", 0));
        table_cell(table, "%lld", (long long)json_get_int(result, "unchanged", 0));
        table_cell(table, "%lld", (long long)json_get_int(result, "measured", 0));
        table_cell(table, "%lld%s", (long long)json_get_int(result, "release", 0),
                   json_get_bool(result, "changed") ? " (new)" : "");
    }
    table_finish(table, stdout);
    size_t skipped = json_array_size(batch->skipped);
    if (skipped)
        printf("Skipped %zu file%s.\n", skipped, text_plural(skipped));
    if (batch->rejected_entries)
        printf("Left out %lld faulty entr%s.\n", batch->rejected_entries,
               batch->rejected_entries == 1 ? "y" : "ies");
    puts("Imported entries are not measured, and never replace a measured one. `tunefleet tune` "
         "starts from them.");
}

static bool run(const struct options *options, struct error *error) {
    struct batch batch = {options, json_array(), json_array()};
    json_t *results = NULL;
    if (gather(&batch, error))
        results = session_ask(options, "import",
                              json_pack("{sO ss?}", "files", batch.files, "as_device",
                                        options_text(options, "as-device")),
                              error);
    if (results && options_given(options, "json")) {
        json_t *output = json_pack("{sO sO sI}", "devices", results, "skipped", batch.skipped,
                                   "rejected_entries", batch.rejected_entries);
        json_print(output);
        json_decref(output);
    } else if (results) {
        print_results(results, &batch);
    }
    json_decref(results);
    json_decref(batch.skipped);
    json_decref(batch.files);
    return results;
}

const struct command command_import = {
    .name = "import",
    .section = SECTION_DATABASE,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "take existing vLLM files as unmeasured entries, which seed the search",
    .arguments = "FILE_OR_FOLDER...",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .example = "import --device b70 vllm/model_executor/layers",
    .tables = {import_options},
    .run = run,
};
