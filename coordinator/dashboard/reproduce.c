#include "coordinator/dashboard/reproduce.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/kernel/reproducer.h"

#include <stdlib.h>

void reproduce_failure(json_t *failure) {
    json_t *problem = json_object_get(failure, "problem");
    char *kernel = xasprintf("%s%s", json_get_bool(failure, "built_in") ? "" : "./",
                             json_get_string(failure, "kernel", ""));
    char *command = reproducer_command(&(struct reproducer){
        .kernel = kernel,
        .problem = problem,
        .config = json_object_get(failure, "config"),
        .batch = json_get_int(failure, "batch", 0),
        .seed = json_get_int(failure, "seed", 0),
    });
    json_object_set_new(failure, "command", json_text(command));
    free(command);
    free(kernel);

    static const char *const used_up[] = {"job", "config_id", "built_in", "seed"};
    for (size_t i = 0; i < ARRAY_LENGTH(used_up); i++)
        json_object_del(failure, used_up[i]);
}
