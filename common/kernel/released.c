#include "common/kernel/released.h"

#include "common/base/json.h"
#include "common/base/resource.h"
#include "common/base/text.h"

#include <stdio.h>

/* The files of released/, which never change. */
extern const struct resource released_kernels[];

struct kernel *kernel_released(const char *name) {
    for (const struct resource *file = released_kernels; file->name; file++) {
        struct error ignored;
        json_t *files = json_pack("{ss}", "kernel.json", file->bytes);
        struct kernel *kernel = kernel_from_files(files, &ignored);
        json_decref(files);
        if (text_equal(kernel->name, name)) {
            snprintf(kernel->hash, sizeof kernel->hash, "%s",
                     json_get_string(kernel->manifest, "hash", ""));
            return kernel;
        }
        kernel_free(kernel);
    }
    return NULL;
}

json_t *kernel_released_problem(const struct kernel *released, const struct kernel *today,
                                const json_t *problem, struct error *error) {
    json_t *known = json_object_get(released->manifest, "problem"), *fallback;
    json_t *fields = json_copy((json_t *)problem);
    const char *name;
    json_object_foreach (json_object_get(today->manifest, "problem"), name, fallback) {
        if (!json_object_get(known, name) && json_equal(json_object_get(fields, name), fallback))
            json_object_del(fields, name);
    }
    json_t *result = kernel_problem(released, fields, error);
    json_decref(fields);
    return result;
}

bool kernel_same_parameters(const struct kernel *left, const struct kernel *right,
                            const char *backend) {
    json_t *configs[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        struct error ignored;
        struct kernel_rules *rules = kernel_rules_new(i ? right : left, backend, NULL, &ignored);
        if (rules)
            configs[i] = space_config_to_json(kernel_rules_space(rules), 0);
        kernel_rules_free(rules);
    }
    json_object_update_existing(configs[0], configs[1]);
    bool same = json_equal(configs[0], configs[1]);
    json_decref(configs[0]);
    json_decref(configs[1]);
    return same;
}
