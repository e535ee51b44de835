#include "coordinator/core/blocked.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/core/fleet.h"
#include "coordinator/core/survey.h"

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

/* Says why this card does not serve, and whether that is for good. Says nothing if it may. */
static bool explain_card(struct text *why, const struct card *card, const struct job *job) {
    const struct post *post = card_post(card, job);
    if (!survey_wanted(card, job->campaign)) {
        text_printf(why, "its card is %s, not %s", card->model, job->campaign->device);
        return true;
    }
    if (post && post->refusal) {
        text_printf(why, "%s", post->refusal);
        return post->refused;
    }
    if (post && survey_mismatch(post) && !job->pinned) {
        text_printf(why, "its card is %s, and the campaign runs on %s", card->model,
                    job->campaign->device_model);
        return true;
    }
    if (post && survey_mismatch(post)) {
        text_printf(why, "it is not the environment that the campaign began in:");
        add_differences(why, job->environment, post->environment);
        text_printf(why, " so submit the campaign again to start over there");
        return true;
    }
    if (!card->ready) {
        const char *reason = json_get_string(card->record, "reason", NULL);
        text_printf(why, "its card is %s%s%s", json_get_string(card->record, "state", ""),
                    reason ? ": " : "", reason ? reason : "");
    } else if (!card_available(card)) {
        text_printf(why, "it is draining");
    }
    return false;
}

static char *explain_empty_pool(const struct core *core, const struct campaign *campaign,
                                bool *refused) {
    const char *pool = campaign->pool;
    for (size_t i = 0; i < core->worker_count; i++) {
        if (text_equal(core->workers[i]->pool, pool)) {
            *refused = true;
            return xasprintf("the worker on %s has no card", core->workers[i]->host);
        }
    }
    if (json_get_bool(campaign->request, "followed"))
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
    json_t *given = json_object();
    bool hopeful = false, for_good = true;
    FOR_EACH_CARD(core, card) {
        if (!text_equal(card->worker->pool, job->campaign->pool))
            continue;
        struct text why = {0};
        for_good &= explain_card(&why, card, job);
        hopeful |= why.length == 0;
        if (why.length > 0 && json_object_size(given) < MAX_REASONS &&
            !json_object_get(given, why.data)) {
            if (reasons.length == 0)
                text_printf(&reasons, "no card can run %s", job->kernel->name);
            text_printf(&reasons, "; %s: %s", card->worker->host, why.data);
            json_object_set_new_nocheck(given, why.data, json_true());
        }
        text_free(&why);
    }
    json_decref(given);
    if (hopeful) {
        text_free(&reasons);
        return NULL;
    }
    if (reasons.length == 0)
        return explain_empty_pool(core, job->campaign, refused);
    *refused |= for_good;
    return text_take(&reasons);
}
