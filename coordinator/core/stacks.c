#include "coordinator/core/stacks.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "coordinator/core/cards.h"

#include <stdlib.h>

enum {
    MAX_TOOLS = 64
};

void stacks_note(struct card *card, const struct assignment *assignment) {
    json_t *all = card->toolchain ? json_copy(card->toolchain) : json_object();
    json_object_update(all, json_object_get(assignment->environment, "toolchain"));
    if (json_object_size(all) <= MAX_TOOLS && !json_equal(all, card->toolchain)) {
        json_decref(card->toolchain);
        card->toolchain = json_incref(all);
        card->worker->changed = true;
    }
    json_decref(all);
}

char *stacks_refusal(const struct card *card, const struct assignment *assignment) {
    const char *wanted = assignment->job->campaign->request.environment, *tool;
    if (!wanted || text_equal(wanted, card->worker->host))
        return NULL;
    json_t *stack = json_pack("{so}", "driver", json_text(card->driver)), *version;
    json_object_update(stack, json_object_get(assignment->environment, "toolchain"));
    bool found = false;
    json_object_foreach (stack, tool, version) {
        const char *text = json_is_string(version) ? json_string_value(version) : "";
        char *pair = xasprintf("%s=%s", tool, text);
        found |= text_equal(wanted, text) || text_equal(wanted, pair);
        free(pair);
    }
    char *described = json_describe(stack);
    char *why =
        found ? NULL : xasprintf("its environment is not \"%s\", but %s", wanted, described);
    free(described);
    json_decref(stack);
    return why;
}

bool stacks_unchecked(const struct assignment *assignment) {
    return assignment->environment &&
           !json_object_get(assignment->job->campaign->request.checked, assignment->fingerprint);
}

bool stacks_any_left(struct core *core, const struct job *job) {
    FOR_EACH_CARD(core, card) {
        const struct assignment *offer = card_assignment(card, job);
        if (offer && stacks_unchecked(offer) && card_available(card) &&
            text_equal(offer->device_model, job->campaign->device_model) &&
            !text_equal(offer->fingerprint, job->fingerprint))
            return true;
    }
    return false;
}
