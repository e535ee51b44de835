#include "common/model/source.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/paths.h"
#include "common/model/fields.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_REFERENCE_BYTES = 256
};

static char *existing(char *path) {
    if (file_exists(path))
        return path;
    free(path);
    return NULL;
}

static char *built_in_config(const char *name) {
    char *folder = paths_data("models"), *lower = g_ascii_strdown(name, -1);
    char *path = strchr(name, '/') ? NULL : existing(xasprintf("%s/%s.json", folder, lower));
    free(folder);
    g_free(lower);
    return path;
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *hub_cache(void) {
    if (variable("HF_HUB_CACHE"))
        return xstrdup(variable("HF_HUB_CACHE"));
    if (variable("HUGGINGFACE_HUB_CACHE"))
        return xstrdup(variable("HUGGINGFACE_HUB_CACHE"));
    if (variable("HF_HOME"))
        return xasprintf("%s/hub", variable("HF_HOME"));
    if (variable("XDG_CACHE_HOME"))
        return xasprintf("%s/huggingface/hub", variable("XDG_CACHE_HOME"));
    return xasprintf("%s/.cache/huggingface/hub", variable("HOME") ? variable("HOME") : "");
}

/* The snapshot that refs/main names, or else the only one. */
static char *snapshot_config(const char *repository) {
    char *reference = xasprintf("%s/refs/main", repository);
    char *snapshots = xasprintf("%s/snapshots", repository);
    json_t *names = folder_list(snapshots);
    const char *chosen =
        json_array_size(names) == 1 ? json_string_value(json_array_get(names, 0)) : NULL;
    struct text revision = {0};
    struct error ignored;
    if (file_exists(reference) &&
        file_read_text(reference, MAX_REFERENCE_BYTES, &revision, &ignored) && revision.length) {
        revision.data[strcspn(revision.data, " \r\n")] = '\0';
        chosen = revision.data;
    }
    char *path = chosen ? existing(xasprintf("%s/%s/config.json", snapshots, chosen)) : NULL;
    text_free(&revision);
    json_decref(names);
    free(snapshots);
    free(reference);
    return path;
}

static char *cached_config(const char *id) {
    char *cache = hub_cache();
    struct text repository = {0};
    text_printf(&repository, "%s/models--", cache);
    for (; *id; id++)
        text_add(&repository, *id == '/' ? "--" : id, *id == '/' ? 2 : 1);
    char *path = snapshot_config(repository.data);
    text_free(&repository);
    free(cache);
    return path;
}

static void explain_missing(const char *argument, struct error *error) {
    char *cache = hub_cache(), *folder = paths_data("models");
    char *namesake = built_in_config(basename(argument));
    json_t *files = folder_list(folder);
    struct text names = {0};
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *file = json_string_value(json_array_get(files, i));
        if (text_ends_with(file, ".json") && (!namesake || text_equal(file, basename(namesake))))
            text_printf(&names, "%s%.*s", names.length ? ", " : "",
                        (int)(strlen(file) - strlen(".json")), file);
    }
    error_set(error, ERROR_INPUT,
              "--model %.300s: no such file or folder, and no such model in %.300s. Give the "
              "model's config.json or a built-in name: %s",
              argument, cache, names.length ? names.data : "none are installed");
    text_free(&names);
    json_decref(files);
    free(namesake);
    free(folder);
    free(cache);
}

static char *folder_of(const char *path) {
    return xasprintf("%.*s.", (int)(basename(path) - path), path);
}

/* A config.json is named after its folder, or after its repository in the cache. */
static char *name_of_file(const char *path) {
    const char *file = basename(path);
    if (!text_equal(file, "config.json"))
        return xasprintf("%.*s", (int)(strlen(file) - (text_ends_with(file, ".json") ? 5 : 0)),
                         file);
    char *folder = folder_of(path), *absolute = realpath(folder, NULL);
    char *repository = absolute ? strstr(absolute, "/models--") : NULL;
    char *name;
    if (repository && strstr(repository, "/snapshots/")) {
        *strstr(repository, "/snapshots/") = '\0';
        repository += strlen("/models--");
        const char *dashes = strstr(repository, "--");
        name = dashes ? xasprintf("%.*s/%s", (int)(dashes - repository), repository, dashes + 2)
                      : xstrdup(repository);
    } else {
        name = xstrdup(absolute && *basename(absolute) ? basename(absolute) : "model");
    }
    free(absolute);
    free(folder);
    return name;
}

char *model_find_config(const char *argument, struct error *error) {
    bool folder = folder_exists(argument);
    if (!folder && (text_equal(argument, "-") || access(argument, F_OK) == 0))
        return xstrdup(argument);
    char *path = folder ? existing(xasprintf("%s/config.json", argument)) : NULL;
    if (!path && folder)
        path = snapshot_config(argument);
    if (!path)
        path = built_in_config(argument);
    if (!path)
        path = cached_config(argument);
    if (!path && folder)
        error_set(error, ERROR_INPUT, "--model %s: the folder has no config.json", argument);
    else if (!path)
        explain_missing(argument, error);
    return path;
}

/* Some tools keep the quantisation in a file of their own beside config.json. */
static bool add_separate_quantisation(json_t *config, const char *path, struct error *error) {
    static const struct {
        const char *file, *method;
    } tools[] = {{"quantize_config.json", "gptq"},
                 {"quant_config.json", "awq"},
                 {"hf_quant_config.json", "modelopt"}};
    if (!text_equal(basename(path), "config.json") ||
        fields_member(config, "quantization_config") ||
        fields_member(fields_member(config, "text_config"), "quantization_config"))
        return true;
    char *folder = folder_of(path), *found = NULL;
    const char *method = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(tools) && !found; i++) {
        found = existing(xasprintf("%s/%s", folder, tools[i].file));
        method = tools[i].method;
    }
    json_t *separate = found ? json_read_file(found, error) : NULL;
    bool ok = !found || separate;
    if (separate && !fields_member(separate, "quant_method"))
        json_object_set_new(separate, "quant_method", json_string(method));
    if (separate)
        json_object_set_new(config, "quantization_config", separate);
    free(found);
    free(folder);
    return ok;
}

/* Python writes these into JSON, and some models' configs have them. No size is one, so they become
 * an empty string of the same width, which keeps the columns in messages right. */
static void blank_non_finite(char *json) {
    static const char *const words[] = {"-Infinity", "Infinity", "NaN"};
    for (bool in_string = false; *json; json++) {
        in_string ^= *json == '"';
        json += in_string && json[0] == '\\' && json[1];
        for (size_t i = 0; i < ARRAY_LENGTH(words) && !in_string; i++) {
            if (*json == *words[i] && text_starts_with(json, words[i])) {
                memset(json, ' ', strlen(words[i]));
                *json++ = '"';
                *json = '"';
            }
        }
    }
}

static bool read_config_file(struct model_source *source, struct error *error) {
    struct text content = {0};
    if (file_read_text(source->path, JSON_MAX_FILE_BYTES, &content, error)) {
        source->text = xstrdup(content.length ? content.data : "");
        if (content.length)
            blank_non_finite(content.data);
        source->config = json_parse(content.data, content.length, error);
        if (source->config && !json_is_object(source->config))
            error_set(error, ERROR_INPUT, "a model's config.json must hold one JSON object");
        if (!json_is_object(source->config))
            error_prefix(error, "%s", source->path);
    }
    text_free(&content);
    return json_is_object(source->config);
}

bool model_source_open(const char *argument, struct model_source *source, struct error *error) {
    *source = (struct model_source){.path = model_find_config(argument, error)};
    if (!source->path || !read_config_file(source, error) ||
        !add_separate_quantisation(source->config, source->path, error)) {
        model_source_free(source);
        return false;
    }
    g_autofree char *namesake = built_in_config(argument);
    source->built_in = text_equal(namesake, source->path);
    source->name = name_of_file(source->path);
    text_scrub(source->name, false);
    if (text_equal(basename(source->path), "config.json")) {
        char *folder = folder_of(source->path);
        source->folder = realpath(folder, NULL);
        free(folder);
    }
    return true;
}

void model_source_free(struct model_source *source) {
    free(source->name);
    free(source->path);
    free(source->folder);
    free(source->text);
    json_decref(source->config);
    *source = (struct model_source){0};
}
