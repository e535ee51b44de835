#include "coordinator/core/blocked.h"

#include "common/base/text.h"
#include "coordinator/core/cards.h"

#include <stdlib.h>

enum {
    MAX_REASONS = 3
};

static void add_differences(struct text *text, json_t *ours, const json_t *theirs) {
    const char *key;
    json_t *value;
    json_object_foreach (ours, key, value) {
        const json_t *other = json_object_get(theirs, key);
        if (json_equal(value, other) || text_equal(key, "device_name"))
            continue;
        if (json_is_object(value))
            add_differences(text, value, other);
        else if (json_is_string(value) && json_is_string(other))
            text_printf(text, " %s is %.80s, not %.80s,", key, json_string_value(other),
                        json_string_value(value));
        else
            text_printf(text, " %s differs,", key);
    }
}

/* Adds why this card does not serve, or nothing if it may yet. Returns whether that is final. */
static bool explain_card(struct text *why, const struct card *card, const struct job *job) {
    const struct assignment *assignment = card_assignment(card, job);
    if (!card_wanted(card, job->campaign)) {
        text_printf(why, "its card is %s, not %s", card->model, job->campaign->request.device);
        return true;
    }
    if (assignment && assignment->refusal) {
        text_printf(why, "%s", assignment->refusal);
        return assignment->refused;
    }
    if (assignment && assignment_mismatch(assignment) && !job->pinned) {
        text_printf(why, "its card is %s, and the campaign runs on %s", card->model,
                    job->campaign->device_model);
        return true;
    }
    if (assignment && assignment_mismatch(assignment)) {
        text_printf(why, "it is not the environment that the campaign began in:");
        add_differences(why, job->environment, assignment->environment);
        text_printf(why, " so submit the campaign again to start over there");
        return true;
    }
    if (card->drained) {
        text_printf(why, "its card is drained; `tunefleet drain --undo` brings it back");
        return true;
    }
    if (!card->ready) {
        text_printf(why, "its card is %s%s%s", card->state, card->reason ? ": " : "",
                    card->reason ? card->reason : "");
    } else if (!card_available(card)) {
        text_printf(why, "it is draining");
    }
    return false;
}

static char *explain_empty_pool(const struct core *core, const struct campaign *campaign,
                                bool *refused) {
    const char *pool = campaign->request.pool;
    for (size_t i = 0; i < core->worker_count; i++) {
        if (text_equal(core->workers[i]->pool, pool)) {
            *refused = true;
            return xasprintf("the worker on %s has no card", core->workers[i]->host);
        }
    }
    if (campaign->request.followed)
        return xstrdup("its own worker has not connected; if a cluster's coordinator serves this "
                       "database, give --coordinator instead of --db");
    if (*pool)
        return xasprintf("no worker of pool %s is connected", pool);
    return xstrdup(core->worker_count > 0 ? "the connected workers serve only their own pools"
                                          : "no worker is connected");
}

char *blocked_reason(const struct core *core, const struct job *job, bool *refused) {
    if (job->phase == JOB_DONE || job->usable_cards > 0)
        return NULL;
    struct text reasons = {0};
    GHashTable *given = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    bool hopeful = false, for_good = true;
    FOR_EACH_CARD(core, card) {
        if (!text_equal(card->worker->pool, job->campaign->request.pool))
            continue;
        struct text why = {0};
        for_good &= explain_card(&why, card, job);
        hopeful |= why.length == 0;
        if (why.length > 0 && g_hash_table_size(given) < MAX_REASONS &&
            g_hash_table_add(given, xstrdup(why.data))) {
            if (reasons.length == 0)
                text_printf(&reasons, "no card can run %s", job->kernel->name);
            text_printf(&reasons, "; %s: %s", card->worker->host, why.data);
        }
        text_free(&why);
    }
    g_hash_table_unref(given);
    if (hopeful) {
        text_free(&reasons);
        return NULL;
    }
    if (reasons.length == 0)
        return explain_empty_pool(core, job->campaign, refused);
    *refused |= for_good;
    return text_take(&reasons);
}
