#include "coordinator/release/publish.h"

#include "common/base/json.h"
#include "coordinator/release/compose.h"

static bool publish_changes(struct db *db, struct draft *draft, json_t *changes,
                            struct error *error) {
    json_t *problems = json_object();
    size_t i;
    json_t *change;
    json_array_foreach (changes, i, change)
        json_set_by_id(problems, json_get_int(change, "problem_id", 0), json_incref(change));
    bool ok = db_draft_open(db, draft, error) && db_draft_put_entries(db, draft, changes, error) &&
              compose_files(db, draft, problems, error) && db_draft_close(db, draft, error);
    json_decref(problems);
    return ok;
}

bool release_publish(struct db *db, int64_t campaign, int64_t *release, struct error *error) {
    json_t *heading = db_campaign_heading(db, campaign, error);
    if (!heading || !db_begin(db, error)) {
        json_decref(heading);
        return false;
    }
    struct draft draft = {.device_model = json_get_string(heading, "device_model", NULL),
                          .channel = json_get_string(heading, "channel", NULL),
                          .note = json_get_string(heading, "name", ""),
                          .campaign = campaign};
    json_t *changes = NULL;
    bool ok = db_draft_lock(db, &draft, error) &&
              (changes = db_draft_campaign_changes(db, &draft, error)) &&
              (json_array_size(changes) == 0 || publish_changes(db, &draft, changes, error));
    *release = draft.release ? draft.release : draft.parent;
    ok = db_end(db, ok && db_campaign_set_release(db, campaign, *release, error), error);
    json_decref(changes);
    json_decref(heading);
    return ok;
}
