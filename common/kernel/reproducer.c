#include "common/kernel/reproducer.h"

#include "common/base/json.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <stdlib.h>

static void add_flag(struct text *command, const char *flag, const json_t *fields) {
    char *value = json_describe(fields);
    text_printf(command, " --%s ", flag);
    text_add_shell_word(command, value);
    free(value);
}

char *reproducer_command(const struct reproducer *trial) {
    struct text command = {0};
    text_printf(&command, "tunefleet tune --kernel ");
    text_add_shell_word(&command, trial->kernel);
    if (json_object_size(trial->problem))
        add_flag(&command, "shape", trial->problem);
    text_printf(&command, " --batch-sizes %" PRId64, trial->batch);
    const char *name;
    json_t *value;
    json_object_foreach (trial->config, name, value) {
        json_t *parameter = json_pack("{sO}", name, value);
        add_flag(&command, "space", parameter);
        json_decref(parameter);
    }
    /* On a channel of its own, it cannot replace an entry that servers use. */
    text_printf(&command, " --seed %" PRId64 " --retune --channel reproduce", trial->seed);
    return text_take(&command);
}
