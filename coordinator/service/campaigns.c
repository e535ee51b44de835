/* The operations on campaigns and workers. docs/cluster.md gives their answers. */
#include "db/campaigns.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/service/service.h"
#include "coordinator/service/submission.h"
#include "db/fleet.h"
#include "db/queue.h"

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
        json_t *cells = db_campaign_rechecks(db, json_get_int(status, "campaign", 0), error);
        return json_object_set_new(progress, "recheck", cells) == 0;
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

/* A coordinator that was killed leaves its workers' rows behind. */
static json_t *list_workers(struct db *db, const json_t *arguments, struct error *error) {
    (void)arguments;
    bool served;
    if (!db_queue_is_locked(db, &served, error))
        return NULL;
    return served ? db_fleet_workers(db, error) : json_array();
}

/* {"worker": an id or a host} */
static json_t *drain_workers(struct db *db, const json_t *arguments, struct error *error) {
    const char *wanted = json_get_string(arguments, "worker", "");
    json_t *drained = db_fleet_drain(db, wanted, error);
    if (json_array_size(drained) > 0 && db_queue_notify(db, error))
        return drained;
    if (drained && json_array_size(drained) == 0)
        error_set(error, ERROR_INPUT,
                  "no worker has the id or host \"%.255s\"; `tunefleet workers` lists them",
                  wanted);
    json_decref(drained);
    return NULL;
}

const struct operation campaign_operations[] = {
    {"submit", submission_run},
    {"status", show_status},
    {"pause", pause_campaign},
    {"cancel", cancel_campaign},
    {"workers", list_workers},
    {"drain", drain_workers},
    {0},
};
