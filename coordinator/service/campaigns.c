/* The operations on campaigns and workers. docs/campaigns.md gives their answers. */
#include "db/campaigns.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/release/publish.h"
#include "coordinator/service/service.h"
#include "coordinator/service/submission.h"
#include "db/fleet.h"
#include "db/queue.h"
#include "db/rechecks.h"

static bool in_state(const json_t *status, const char *states) {
    return text_is_choice(json_get_string(status, "state", ""), states);
}

/* Adds what the coordinator's own reports cannot say. */
static bool complete_status(struct db *db, json_t *status, bool alone, struct error *error) {
    json_t *progress = json_object_get(status, "progress");
    if (in_state(status, "running")) {
        bool served;
        if (!db_queue_is_locked(db, &served, error))
            return false;
        if (!served)
            json_object_update_new(
                progress,
                json_pack("{ss sn}", "blocked", "no coordinator is running", "seconds_left"));
    } else if (alone && text_equal(json_get_string(status, "mode", ""), "recheck")) {
        int64_t id = json_get_int(status, "campaign", 0);
        return json_object_set_new(progress, "recheck", db_recheck_cells(db, id, error)) == 0 &&
               json_object_set_new(progress, "environment",
                                   db_recheck_environment(db, id, error)) == 0;
    }
    return true;
}

/* {"campaign"?, "follow"?} */
static json_t *show_status(struct db *db, const json_t *arguments, struct error *error) {
    int64_t campaign = json_get_int(arguments, "campaign", 0);
    if (json_get_bool(arguments, "follow") && !db_campaign_follow(db, campaign, error))
        return NULL;
    json_t *statuses = db_campaign_status(db, campaign, error), *status;
    bool ok = statuses &&
              (!campaign || json_array_size(statuses) > 0 ||
               error_set(error, ERROR_INPUT, "there is no campaign %lld", (long long)campaign));
    size_t index;
    json_array_foreach (statuses, index, status)
        ok = ok && complete_status(db, status, campaign != 0, error);
    if (ok)
        return statuses;
    json_decref(statuses);
    return NULL;
}

/* {"campaign"}. Answers with its status. */
static json_t *stop_campaign(struct db *db, const json_t *arguments, const char *state,
                             struct error *error) {
    int64_t campaign = json_get_int(arguments, "campaign", 0);
    if (campaign < 1) {
        error_set(error, ERROR_INPUT, "name a campaign by its number");
        return NULL;
    }
    json_t *statuses =
        db_campaign_stop(db, campaign, state, error) ? show_status(db, arguments, error) : NULL;
    json_t *status = json_array_get(statuses, 0), *answer = NULL;
    if (in_state(status, state))
        answer = json_incref(status);
    else if (status)
        error_set(error, ERROR_INPUT, "campaign %lld has ended already: it is %s",
                  (long long)campaign, json_get_string(status, "state", ""));
    json_decref(statuses);
    return answer;
}

static json_t *pause_campaign(struct db *db, const json_t *arguments, struct error *error) {
    return stop_campaign(db, arguments, "paused", error);
}

static json_t *cancel_campaign(struct db *db, const json_t *arguments, struct error *error) {
    return stop_campaign(db, arguments, "cancelled", error);
}

/* {"campaign": the last of a command's rechecks}. A cell holds one entry, so only one of them
 * publishes. Answers with its status. */
static json_t *publish_recheck(struct db *db, const json_t *arguments, struct error *error) {
    int64_t campaign, release;
    if (!db_recheck_newest(db, json_get_int(arguments, "campaign", 0), &campaign, error) ||
        !(campaign || error_set(error, ERROR_INPUT, "that campaign has nothing to publish")) ||
        !release_publish(db, campaign, &release, error))
        return NULL;
    json_t *wanted = json_pack("{sI}", "campaign", (json_int_t)campaign);
    json_t *statuses = show_status(db, wanted, error);
    json_t *status = json_incref(json_array_get(statuses, 0));
    json_decref(statuses);
    json_decref(wanted);
    return status;
}

/* A coordinator that was killed leaves its workers' rows behind. */
static json_t *list_workers(struct db *db, const json_t *arguments, struct error *error) {
    (void)arguments;
    bool served;
    if (!db_queue_is_locked(db, &served, error))
        return NULL;
    return served ? db_fleet_workers(db, error) : json_array();
}

/* Gives the card, or nothing if none has this name. */
static json_t *drain_card(struct db *db, const char *name, bool drained, struct error *error) {
    json_t *cards = db_fleet_drain_card(db, name, drained, error);
    if (json_array_size(cards) < 2)
        return cards;
    error_set(error, ERROR_INPUT, "%zu hosts have a card \"%.255s\"; name one, as in %s/%.255s",
              json_array_size(cards), name, json_get_string(json_array_get(cards, 0), "host", ""),
              name);
    json_decref(cards);
    return NULL;
}

/* {"worker": an id, a host or a card, "undo"?} */
static json_t *drain_workers(struct db *db, const json_t *arguments, struct error *error) {
    const char *wanted = json_get_string(arguments, "worker", "");
    bool undo = json_get_bool(arguments, "undo");
    json_t *drained = undo ? json_array() : db_fleet_drain(db, wanted, error);
    if (drained && json_array_size(drained) == 0) {
        json_decref(drained);
        drained = drain_card(db, wanted, !undo, error);
    }
    if (json_array_size(drained) > 0 && db_queue_notify(db, error))
        return drained;
    if (drained && json_array_size(drained) == 0 && undo)
        error_set(
            error, ERROR_INPUT,
            "no card has the UUID \"%.255s\"; a worker that has drained must be started again",
            wanted);
    else if (drained && json_array_size(drained) == 0)
        error_set(error, ERROR_INPUT,
                  "no worker has the id or host \"%.255s\", and no card that UUID; `tunefleet "
                  "workers` lists them",
                  wanted);
    json_decref(drained);
    return NULL;
}

/* An older coordinator refuses this operation, whereas it would ignore an argument. */
static json_t *acknowledge(struct db *db, const json_t *arguments, struct error *error) {
    (void)db, (void)arguments, (void)error;
    return json_true();
}

const struct operation campaign_operations[] = {
    {"submit", submission_run},  {"status", show_status},      {"pause", pause_campaign},
    {"cancel", cancel_campaign}, {"knows_gates", acknowledge}, {"publish_recheck", publish_recheck},
    {"workers", list_workers},   {"drain", drain_workers},     {0},
};
