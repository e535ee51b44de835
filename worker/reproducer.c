#include "worker/reproducer.h"

#include "common/json.h"
#include "common/log.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdlib.h>

static void add_flag(struct text *command, const char *flag, const json_t *fields) {
    char *value = json_describe(fields);
    text_printf(command, " --%s ", flag);
    text_add_shell_word(command, value);
    free(value);
}

void reproducer_log(const struct measurement *measurement, const struct order *order) {
    const struct task *task = measurement->task;
    if (!order->wire->has_config)
        return;
    struct text command = {0};
    text_printf(&command, "tunefleet tune --channel scratch --retune --kernel ");
    text_add_shell_word(&command, task->kernel_folder);
    add_flag(&command, task->moe ? "moe-shape" : "shape", measurement->group->problem);
    text_printf(&command, " --batch-sizes %" PRIu32, measurement->group->next->cell->batch);
    const char *name;
    json_t *value;
    json_object_foreach (json_array_get(task->configs, order->wire->config), name, value) {
        json_t *parameter = json_pack("{s:O}", name, value);
        add_flag(&command, "space", parameter);
        json_decref(parameter);
    }
    log_info("a trial ended as %s; to repeat it: %s", order->trial.status, command.data);
    text_free(&command);
}
