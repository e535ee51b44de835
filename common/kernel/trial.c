#include "common/kernel/trial.h"

#include "common/base/memory.h"
#include "common/base/text.h"

static const char *const names[] = {
    [TRIAL_OK] = "ok",
    [TRIAL_COMPILE_ERROR] = "compile_error",
    [TRIAL_COMPILE_TIMEOUT] = "compile_timeout",
    [TRIAL_OUT_OF_RESOURCES] = "out_of_resources",
    [TRIAL_OUT_OF_MEMORY] = "out_of_memory",
    [TRIAL_WRONG] = "wrong",
    [TRIAL_CRASH] = "crash",
    [TRIAL_HANG] = "hang",
    [TRIAL_DEVICE_LOST] = "device_lost",
    [TRIAL_UNSUPPORTED] = "unsupported",
    [TRIAL_SKIPPED] = "skipped",
};

const char *trial_status_name(enum trial_status status) {
    return names[status];
}

bool trial_status_parse(const char *name, enum trial_status *status) {
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        if (text_equal(name, names[i])) {
            *status = (enum trial_status)i;
            return true;
        }
    }
    return false;
}
