/* The operations of the config database. docs/database.md gives their answers. */
#include "db/releases.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/release/devices.h"
#include "coordinator/release/import.h"
#include "coordinator/release/view.h"
#include "coordinator/service/service.h"
#include "db/drafts.h"

#include <string.h>

enum {
    MAX_CHANNEL_BYTES = 64
};

static const char *channel_of(const json_t *arguments) {
    return json_get_string(arguments, "channel", "main");
}

/* Leaves `*model` NULL unless a "device" is asked for. `*devices` owns it. */
static bool resolve_device(struct db *db, const json_t *arguments, json_t **devices,
                           const char **model, struct error *error) {
    const char *wanted = json_get_string(arguments, "device", NULL);
    *devices = wanted ? db_devices(db, error) : NULL;
    *model = *devices ? devices_choose(*devices, wanted, error) : NULL;
    return !wanted || *model;
}

/* {"every_channel"?} */
static json_t *list_releases(struct db *db, const json_t *arguments, struct error *error) {
    json_t *devices;
    const char *model;
    json_t *releases =
        resolve_device(db, arguments, &devices, &model, error) ? db_releases(db, 0, error) : NULL;
    for (size_t i = json_array_size(releases); i-- > 0;) {
        const json_t *release = json_array_get(releases, i);
        if ((model && !text_equal(model, json_get_string(release, "device_model", ""))) ||
            (!json_get_bool(arguments, "every_channel") &&
             !text_equal(channel_of(arguments), json_get_string(release, "channel", ""))))
            json_array_remove(releases, i);
    }
    json_decref(devices);
    return releases;
}

/* {"release"?, "device_model"?: instead of "device"}. Without a release, the answer is null. */
static json_t *show_release(struct db *db, const json_t *arguments, struct error *error) {
    int64_t release = json_get_int(arguments, "release", 0);
    const char *device =
        json_get_string(arguments, "device_model", json_get_string(arguments, "device", NULL));
    if (!release && !release_current(db, device, channel_of(arguments), &release, error))
        return NULL;
    return release ? release_view(db, release, error) : json_null();
}

/* {"from", "to"} */
static json_t *diff_releases(struct db *db, const json_t *arguments, struct error *error) {
    return release_diff(db, json_get_int(arguments, "from", 0), json_get_int(arguments, "to", 0),
                        error);
}

static bool check_rollback(const json_t *heading, const json_t *arguments, struct error *error) {
    const char *model = json_get_string(heading, "device_model", "");
    const char *channel = json_get_string(heading, "channel", "");
    const char *device = json_get_string(arguments, "device", NULL);
    if ((!device || devices_match(model, device)) &&
        (json_get_bool(arguments, "every_channel") || text_equal(channel, channel_of(arguments))))
        return true;
    return error_set(error, ERROR_INPUT, "release %lld belongs to \"%s\", channel \"%s\"",
                     (long long)json_get_int(heading, "release", 0), model, channel);
}

/* {"release", "every_channel"?} */
static json_t *roll_back(struct db *db, const json_t *arguments, struct error *error) {
    int64_t release = json_get_int(arguments, "release", 0);
    json_t *heading = release_heading(db, release, error);
    struct draft place = {json_get_string(heading, "device_model", NULL),
                          json_get_string(heading, "channel", NULL)};
    json_t *answer = NULL;
    if (heading && check_rollback(heading, arguments, error) && db_begin(db, error) &&
        db_end(db,
               db_draft_lock(db, &place, error) && db_make_current(db, release, "rollback", error),
               error))
        answer = json_pack("{sI sI ss ss}", "release", (json_int_t)release, "previous",
                           (json_int_t)place.parent, "device_model", place.device_model, "channel",
                           place.channel);
    json_decref(heading);
    return answer;
}

/* {"files": [{"name", "content"}], "as_device"?} */
static json_t *import_files(struct db *db, const json_t *arguments, struct error *error) {
    const char *channel = channel_of(arguments);
    if (!channel[0] || strlen(channel) > MAX_CHANNEL_BYTES) {
        error_set(error, ERROR_INPUT, "a channel's name has 1 to %d bytes", MAX_CHANNEL_BYTES);
        return NULL;
    }
    return release_import(db, json_object_get(arguments, "files"), channel,
                          json_get_string(arguments, "as_device", NULL), error);
}

/* {"problems": [{"kernel", "problem", "batches"?}], "limit"?} */
static json_t *show_history(struct db *db, const json_t *arguments, struct error *error) {
    int64_t limit = json_get_int(arguments, "limit", MAX_HISTORY_TRIALS);
    if (limit < 0 || limit > MAX_HISTORY_TRIALS) {
        error_set(error, ERROR_INPUT, "a history holds at most %d trials", MAX_HISTORY_TRIALS);
        return NULL;
    }
    json_t *devices, *history = NULL;
    const char *model;
    if (resolve_device(db, arguments, &devices, &model, error))
        history = release_history(db, json_object_get(arguments, "problems"), model, limit, error);
    json_decref(devices);
    return history;
}

const struct operation release_operations[] = {
    {"releases", list_releases},
    {"release", show_release},
    {"diff", diff_releases},
    {"rollback", roll_back},
    {"import", import_files},
    {"history", show_history},
    {0},
};
