#include "cli/campaign/space_flag.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_CONFIGS_CHECKED = 1000000
};

static const char *const backends[] = {"xpu", "cuda", "rocm", "cpu"};

static json_t *parse_list(const char *flag) {
    char *name = xstrdup(flag), *list = strchr(name, '='), *rest = NULL;
    *list++ = '\0';
    json_t *values = json_array();
    for (char *word = strtok_r(list, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest))
        json_array_append_new(values, json_text(word));
    text_scrub(name, false);
    json_t *lists = json_pack("{so}", name, values);
    free(name);
    return lists;
}

json_t *space_flag_read(const struct options *options, struct error *error) {
    json_t *all = json_object();
    for (size_t i = 0; i < options_count(options, "space"); i++) {
        const char *flag = options_at(options, "space", i);
        json_t *lists = strchr(flag, '=') && !file_exists(flag) ? parse_list(flag)
                                                                : json_read_file(flag, error);
        if (!lists || json_object_update_new(all, lists) != 0) {
            if (lists)
                error_set(error, ERROR_INPUT, "%s must hold {\"NAME\": [values]}", flag);
            error_prefix(error, "--space takes NAME=VALUE,VALUE or a JSON file");
            json_decref(all);
            return NULL;
        }
    }
    return all;
}

/* Adds the lists that apply on one backend. */
static bool select_for(const json_t *lists, const struct kernel *kernel, const char *backend,
                       json_t *selected, struct error *error) {
    struct kernel_rules *rules = kernel_rules_new(kernel, backend, NULL, error);
    /* The worker's refusal tells of a backend that the kernel lacks. */
    if (!rules)
        return true;
    const struct space *space = kernel_rules_space(rules);
    json_t *own = json_object();
    for (size_t i = 0; i < space->parameter_count; i++)
        json_object_set(own, space->parameters[i].name,
                        json_object_get(lists, space->parameters[i].name));
    kernel_rules_free(rules);
    rules = kernel_rules_new(kernel, backend, own, error);
    kernel_rules_free(rules);
    json_object_update_new(selected, own);
    return rules || error_prefix(error, "--space");
}

json_t *space_flag_select(const json_t *lists, const struct kernel *kernel, const char *backend,
                          json_t *unused, struct error *error) {
    json_t *selected = json_object(), *values;
    for (size_t i = 0; i < ARRAY_LENGTH(backends); i++) {
        if ((!backend || text_equal(backend, backends[i])) &&
            !select_for(lists, kernel, backends[i], selected, error)) {
            json_decref(selected);
            return NULL;
        }
    }
    const char *name;
    json_object_foreach (selected, name, values)
        json_object_del(unused, name);
    return selected;
}

/* True also where there are too many configs to tell. */
static bool leaves_a_config(const struct kernel_rules *rules, const json_t *problems) {
    size_t i, j, checked = 0;
    json_t *entry, *batch;
    json_array_foreach (problems, i, entry)
        json_array_foreach (json_object_get(entry, "batches"), j, batch)
            for (uint64_t config = 0; config < kernel_rules_space(rules)->size; config++)
                if (++checked > MOST_CONFIGS_CHECKED ||
                    kernel_rules_searchable(rules, json_object_get(entry, "problem"),
                                            json_integer_value(batch), config))
                    return true;
    return false;
}

static void explain_empty(const struct kernel *kernel, const struct kernel_rules *rules,
                          const json_t *entry, struct error *error) {
    json_t *config = space_config_to_json(kernel_rules_space(rules), 0);
    const char *broken = kernel_rules_broken(
        rules, json_object_get(entry, "problem"),
        json_integer_value(json_array_get(json_object_get(entry, "batches"), 0)), config);
    error_set(error, ERROR_INPUT, "--space leaves no config of %s to search: the first breaks %s",
              kernel->name, broken ? broken : "the search_limits of its kernel.json");
    json_decref(config);
}

bool space_flag_check(const json_t *selected, const struct kernel *kernel, const char *backend,
                      const json_t *problems, struct error *error) {
    bool usable = json_object_size(selected) == 0, judged = false;
    for (size_t i = 0; !usable && i < ARRAY_LENGTH(backends); i++) {
        struct error ignored;
        struct kernel_rules *rules = !backend || text_equal(backend, backends[i])
                                         ? kernel_rules_new(kernel, backends[i], selected, &ignored)
                                         : NULL;
        judged |= rules != NULL;
        if (rules && !(usable = leaves_a_config(rules, problems)))
            explain_empty(kernel, rules, json_array_get(problems, 0), error);
        kernel_rules_free(rules);
    }
    return usable || !judged;
}
