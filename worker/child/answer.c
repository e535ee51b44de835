#include "worker/child/answer.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <string.h>

enum {
    MESSAGE_PART_BYTES = 480
};

enum trial_status answer_status(const json_t *answer) {
    enum trial_status status;
    return trial_status_parse(json_get_string(answer, "status", ""), &status) ? status
                                                                              : TRIAL_CRASH;
}

const char *answer_message(const json_t *answer) {
    return json_get_string(answer, "message", "the runner gave no reason");
}

/* A compiler names the fault first, and a traceback last. */
char *answer_tidy_message(const char *message) {
    size_t length = strlen(message);
    char *tidy = length <= 2 * MESSAGE_PART_BYTES
                     ? xstrdup(message)
                     : xasprintf("%.*s ... %s", MESSAGE_PART_BYTES, message,
                                 message + length - MESSAGE_PART_BYTES);
    text_scrub(tidy, true);
    return tidy;
}
