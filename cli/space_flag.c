#include "cli/space_flag.h"

#include "common/files.h"
#include "common/json.h"
#include "common/memory.h"

#include <stdlib.h>
#include <string.h>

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
    static const char *const backends[] = {"xpu", "cuda", "rocm", "cpu"};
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
