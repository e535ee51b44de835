#include "worker/runners/native/backend.h"

#include <stdarg.h>
#include <stdio.h>

bool fault_set(struct fault *fault, enum trial_status status, const char *format, ...) {
    char message[sizeof fault->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(fault->message, sizeof fault->message, "%s", message);
    fault->status = status;
    fault->fatal = status == TRIAL_HANG || status == TRIAL_CRASH || status == TRIAL_DEVICE_LOST;
    fault->corrupt = false;
    return false;
}
