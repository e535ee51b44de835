#include "cli/command.h"
#include "cli/export/exported_times.h"
#include "cli/session.h"
#include "common/base/card.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/table.h"
#include "engine/config_file.h"
#include "engine/vllm/foreign.h"

#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct option_spec import_options[] = {
    {"as-device", OPTION_TEXT, "NAME",
     "file them under this device instead of the one in their names, to seed its search"},
    {0},
};

/* Why a file was skipped, or is suspect. */
struct remark {
    char *path, *reason;
};

struct gathering {
    const struct options *options;
    json_t *files; /* for the request: [{"name", "content", "times"?}] */
    char *folder;  /* of the last file, whose manifest is kept for the next */
    struct manifest manifest;
    json_int_t timed_files;
    struct remark *skipped, *foreign;
    size_t skipped_count, foreign_count;
    json_int_t rejected_entries;
};

static bool check_tuned(const struct layout *layout, struct error *error) {
    return layout_is_tunable(layout) ||
           error_set(error, ERROR_INPUT,
                     "vLLM reads this file, but tunefleet has no %s kernel to tune it with",
                     layout->kernel);
}

static bool check_usable(const struct config_file *file, const char *text, struct error *error) {
    struct file_name name;
    json_t *problem =
        layout_parse_name(text, &name, error) ? layout_name_problem(&name, error) : NULL;
    bool named = problem && check_tuned(name.layout, error) && card_check_name(name.device, error);
    json_decref(problem);
    if (!named || file->entry_count)
        return named;
    for (size_t i = 0; i < file->finding_count; i++)
        if (file->findings[i].severity == SEVERITY_ERROR)
            return error_set(error, ERROR_INPUT, "no usable entry: %s", file->findings[i].message);
    return error_set(error, ERROR_INPUT, "it has no entries");
}

static bool has_batch(const struct config_file *file, int64_t batch) {
    for (size_t i = 0; i < file->entry_count; i++)
        if (file->entries[i].batch == batch)
            return true;
    return false;
}

static void warn_of_rejected(struct gathering *gathered, const char *path,
                             const struct config_file *file) {
    g_autoptr(GHashTable) all = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = 0; i < file->finding_count; i++) {
        const struct lint_finding *finding = &file->findings[i];
        struct text lost = {0};
        for (size_t j = 0; finding->severity == SEVERITY_ERROR && j < finding->batch_count; j++) {
            if (has_batch(file, finding->batches[j]))
                continue;
            g_hash_table_add(all, &finding->batches[j]);
            text_printf(&lost, "%s%" PRId64, lost.length ? "," : "", finding->batches[j]);
        }
        if (lost.length)
            log_warning("%s: left out M=%s: %s", path, lost.data, finding->message);
        text_free(&lost);
    }
    gathered->rejected_entries += g_hash_table_size(all);
}

static bool for_another_device(const struct gathering *gathered, const char *text) {
    const char *wanted = options_text(gathered->options, "device");
    struct file_name name;
    struct error ignored;
    return wanted && layout_parse_name(text, &name, &ignored) &&
           !card_matches(name.device, wanted) &&
           !layout_same_device(name.layout, name.device, wanted);
}

static json_t *times_of(struct gathering *gathered, const char *path, const struct text *content) {
    g_autofree char *folder = g_path_get_dirname(path);
    if (!text_equal(folder, gathered->folder)) {
        manifest_free(&gathered->manifest);
        gathered->manifest = (struct manifest){0};
        free(gathered->folder);
        gathered->folder = g_steal_pointer(&folder);
        struct error error;
        if (!manifest_read(gathered->folder, &gathered->manifest, &error))
            log_warning("the files of %s are imported without times: %s", gathered->folder,
                        error.message);
    }
    json_t *times = options_given(gathered->options, "as-device")
                        ? NULL
                        : exported_times(&gathered->manifest, basename(path), content);
    gathered->timed_files += times != NULL;
    return times;
}

static bool add_file(struct gathering *gathered, const char *path, struct error *error) {
    const char *name = basename(path);
    if (for_another_device(gathered, name))
        return true;
    struct text content = {0};
    struct config_file file = {0};
    bool ok = file_read_text(path, config_file_limit(name), &content, error);
    if (ok) {
        config_file_parse(name, content.data, content.length, &file);
        ok = check_usable(&file, name, error) || error_prefix(error, "%s", path);
    }
    if (ok) {
        warn_of_rejected(gathered, path, &file);
        char *foreign = foreign_describe(&file, path);
        if (foreign)
            *ARRAY_APPEND(gathered->foreign, gathered->foreign_count) =
                (struct remark){xstrdup(path), foreign};
        json_array_append_new(gathered->files,
                              json_pack("{ss ss so*}", "name", name, "content", content.data,
                                        "times", times_of(gathered, path, &content)));
    }
    config_file_free(&file);
    text_free(&content);
    return ok;
}

/* What a message about a file says after its path. */
static const char *cause_of(const char *reason, const char *path) {
    return text_starts_with(reason, path) && text_starts_with(reason + strlen(path), ": ")
               ? reason + strlen(path) + 2
               : reason;
}

/* A folder may hold files of other kernels. A file that is named must be usable. */
static bool add_argument(struct gathering *gathered, const char *argument, struct error *error) {
    g_auto(GStrv) paths = config_file_list(argument, error);
    bool ok = paths;
    for (char **path = paths; ok && *path; path++)
        if (!add_file(gathered, *path, error) && (ok = folder_exists(argument)))
            *ARRAY_APPEND(gathered->skipped, gathered->skipped_count) =
                (struct remark){xstrdup(*path), xstrdup(error->message)};
    return ok;
}

/* One line for each cause, since vLLM's own folders have dozens of such files. */
static void warn_of(const char *done, const struct remark *remarks, size_t count) {
    g_autoptr(GHashTable) told = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < count; i++) {
        const char *cause = cause_of(remarks[i].reason, remarks[i].path);
        if (!g_hash_table_add(told, (char *)cause))
            continue;
        size_t more = 0;
        for (size_t j = i + 1; j < count; j++)
            more += text_equal(cause, cause_of(remarks[j].reason, remarks[j].path));
        if (more)
            log_warning("%s %s and %zu more (--json lists them): %s", done, remarks[i].path, more,
                        cause);
        else
            log_warning("%s %s: %s", done, remarks[i].path, cause);
    }
}

static json_t *remarks_json(const struct remark *remarks, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_pack("{so so}", "path", json_text(remarks[i].path),
                                              "reason", json_text(remarks[i].reason)));
    return list;
}

static void remarks_free(struct remark *remarks, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free(remarks[i].path);
        free(remarks[i].reason);
    }
    free(remarks);
}

static bool gather(struct gathering *gathered, struct error *error) {
    const char *as_device = options_text(gathered->options, "as-device");
    bool ok = !as_device || card_check_name(as_device, error) || error_prefix(error, "--as-device");
    for (size_t i = 0; ok && i < options_count(gathered->options, NULL); i++)
        ok = add_argument(gathered, options_at(gathered->options, NULL, i), error);
    warn_of("skipped", gathered->skipped, gathered->skipped_count);
    warn_of("took", gathered->foreign, gathered->foreign_count);
    const char *device = options_text(gathered->options, "device");
    return ok && (json_array_size(gathered->files) ||
                  error_set(error, ERROR_INPUT, "there is no usable file%s%s",
                            device ? " for the device " : "", device ? device : ""));
}

static void print_results(const json_t *results, const struct gathering *gathered) {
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
    size_t skipped = gathered->skipped_count;
    if (skipped)
        printf("Skipped %zu file%s.\n", skipped, text_plural(skipped));
    if (gathered->rejected_entries)
        printf("Left out %lld faulty entr%s.\n", gathered->rejected_entries,
               gathered->rejected_entries == 1 ? "y" : "ies");
    puts("Imported entries are not measured, and never replace a measured one. `tunefleet tune` "
         "starts from them.");
}

static bool run(const struct options *options, struct error *error) {
    struct gathering gathered = {options, json_array()};
    json_t *results = NULL;
    if (gather(&gathered, error))
        results = session_ask(options, "import",
                              json_pack("{sO ss?}", "files", gathered.files, "as_device",
                                        options_text(options, "as-device")),
                              error);
    if (results && options_given(options, "json")) {
        json_t *output =
            json_pack("{sO so so sI}", "devices", results, "skipped",
                      remarks_json(gathered.skipped, gathered.skipped_count), "foreign",
                      remarks_json(gathered.foreign, gathered.foreign_count), "rejected_entries",
                      gathered.rejected_entries);
        json_print(output);
        json_decref(output);
    } else if (results) {
        print_results(results, &gathered);
        if (gathered.timed_files)
            printf(
                "The new entries of %lld file%s keep the times in their export's manifest, which "
                "`report` shows with their source.\n",
                (long long)gathered.timed_files, text_plural((uint64_t)gathered.timed_files));
    }
    json_decref(results);
    remarks_free(gathered.skipped, gathered.skipped_count);
    remarks_free(gathered.foreign, gathered.foreign_count);
    json_decref(gathered.files);
    manifest_free(&gathered.manifest);
    free(gathered.folder);
    return results;
}

const struct command command_import = {
    .name = "import",
    .section = SECTION_BRING_UP,
    .place = 4,
    .common = {.obeyed = EVERY_COMMON_FLAG},
    .summary = "take existing vLLM files as unmeasured entries, which seed the search",
    .arguments = "FILE_OR_FOLDER...",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .example = "import --device b70 vllm/model_executor/layers",
    .tables = {import_options},
    .run = run,
};
