/* The operations of the config database. docs/database.md gives their answers. */
#include "db/releases.h"
#include "common/base/card.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/release/release.h"
#include "common/release/release_json.h"
#include "coordinator/release/devices.h"
#include "coordinator/release/import.h"
#include "coordinator/release/promote.h"
#include "coordinator/release/view.h"
#include "coordinator/service/service.h"
#include "db/drafts.h"

#include <string.h>

/* The layouts that a command of 0.1.0 can write. */
static const char FIRST_LAYOUTS[] = "vllm-dense|vllm-moe|tunefleet";

static const char *channel_of(const json_t *arguments) {
    return json_get_string(arguments, "channel", DEFAULT_CHANNEL);
}

static const char *actor_of(const json_t *arguments) {
    return json_get_string(arguments, "by", NULL);
}

static bool check_channel(const char *channel, struct error *error) {
    return (channel[0] && strlen(channel) <= MAX_CHANNEL_BYTES) ||
           error_set(error, ERROR_INPUT, "a channel's name has 1 to %d bytes", MAX_CHANNEL_BYTES);
}

/* Leaves `*model` NULL unless a "device" is asked for. */
static bool resolve_device(struct db *db, const json_t *arguments, struct arena *arena,
                           const char **model, struct error *error) {
    const char *wanted = json_get_string(arguments, "device", NULL);
    struct known_devices devices;
    const struct known_device *chosen = wanted && db_devices(db, NULL, arena, &devices, error)
                                            ? devices_choose(&devices, wanted, error)
                                            : NULL;
    *model = chosen ? chosen->model : NULL;
    return !wanted || chosen;
}

/* {"every_channel"?} */
static json_t *list_releases(struct db *db, const json_t *arguments, struct error *error) {
    struct arena arena = {0};
    struct release_heading like = {
        .channel = json_get_bool(arguments, "every_channel") ? NULL : channel_of(arguments)};
    size_t count = 0;
    const struct release_heading *all =
        resolve_device(db, arguments, &arena, &like.device_model, error)
            ? db_releases(db, &like, &arena, &count, error)
            : NULL;
    json_t *list = all ? json_array() : NULL;
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, release_heading_json(&all[i]));
    arena_clear(&arena);
    return list;
}

/* {"release"?, "device_model"?: instead of "device", "problems"?: as `db_release_find` takes,
 *  "layouts"?: whether the caller takes files of any}. Without a release, the answer is null. */
static json_t *show_release(struct db *db, const json_t *arguments, struct error *error) {
    int64_t number = json_get_int(arguments, "release", 0);
    const char *device =
        json_get_string(arguments, "device_model", json_get_string(arguments, "device", NULL));
    if (!number && !devices_release(db, device, channel_of(arguments), &number, error))
        return NULL;
    if (!number)
        return json_null();
    const json_t *wanted = json_object_get(arguments, "problems");
    const char *taken = json_get_bool(arguments, "layouts") ? NULL : FIRST_LAYOUTS;
    json_t *problems = db_release_find(db, number, wanted, taken, error), *answer = NULL;
    struct release *release = problems ? release_view(db, number, problems, error) : NULL;
    if (release)
        release->models = arena_json(&release->arena,
                                     wanted ? json_array() : db_release_models(db, number, error));
    if (release && release->models)
        answer = release_json(release);
    release_free(release);
    json_decref(problems);
    return answer;
}

/* {"from", "to"} */
static json_t *diff_releases(struct db *db, const json_t *arguments, struct error *error) {
    return release_diff(db, json_get_int(arguments, "from", 0), json_get_int(arguments, "to", 0),
                        error);
}

static bool check_place(const struct release_heading *heading, const json_t *arguments,
                        struct error *error) {
    const char *device = json_get_string(arguments, "device", NULL);
    if ((!device || card_matches(heading->device_model, device)) &&
        (json_get_bool(arguments, "every_channel") ||
         text_equal(heading->channel, channel_of(arguments))))
        return true;
    return error_set(error, ERROR_INPUT, "release %lld belongs to \"%s\", channel \"%s\"",
                     (long long)heading->release, heading->device_model, heading->channel);
}

/* {"release", "every_channel"?} */
static json_t *roll_back(struct db *db, const json_t *arguments, struct error *error) {
    int64_t release = json_get_int(arguments, "release", 0);
    struct arena arena = {0};
    struct release_heading heading = {0};
    bool found = db_release_heading(db, release, &arena, &heading, error);
    struct draft place = {heading.device_model, heading.channel};
    json_t *answer = NULL;
    if (found && check_place(&heading, arguments, error) && db_begin(db, error) &&
        db_end(db,
               db_draft_lock(db, &place, error) &&
                   db_make_current(db, release, "rollback", actor_of(arguments), error),
               error))
        answer = json_pack("{sI sI ss ss}", "release", (json_int_t)release, "previous",
                           (json_int_t)place.parent, "device_model", place.device_model, "channel",
                           place.channel);
    arena_clear(&arena);
    return answer;
}

/* {"release", "to", "every_channel"?} */
static json_t *promote(struct db *db, const json_t *arguments, struct error *error) {
    int64_t release = json_get_int(arguments, "release", 0);
    const char *to = json_get_string(arguments, "to", "");
    struct arena arena = {0};
    struct release_heading heading;
    bool ok = check_channel(to, error) &&
              db_release_heading(db, release, &arena, &heading, error) &&
              check_place(&heading, arguments, error);
    json_t *answer = ok ? release_promote(db, &heading, to, actor_of(arguments), error) : NULL;
    arena_clear(&arena);
    return answer;
}

/* {"files": as `release_import` takes, "as_device"?} */
static json_t *import_files(struct db *db, const json_t *arguments, struct error *error) {
    const char *channel = channel_of(arguments);
    if (!check_channel(channel, error))
        return NULL;
    return release_import(db, json_object_get(arguments, "files"), channel,
                          json_get_string(arguments, "as_device", NULL), actor_of(arguments),
                          error);
}

/* {"problems": [{"kernel", "problem", "batches"?}], "limit"?} */
static json_t *show_history(struct db *db, const json_t *arguments, struct error *error) {
    int64_t limit = json_get_int(arguments, "limit", MAX_HISTORY_TRIALS);
    if (limit < 0 || limit > MAX_HISTORY_TRIALS) {
        error_set(error, ERROR_INPUT, "a history holds at most %d trials", MAX_HISTORY_TRIALS);
        return NULL;
    }
    struct arena arena = {0};
    json_t *history = NULL;
    const char *model;
    if (resolve_device(db, arguments, &arena, &model, error))
        history = release_history(db, json_object_get(arguments, "problems"), model, limit, error);
    arena_clear(&arena);
    return history;
}

const struct operation release_operations[] = {
    {"releases", list_releases}, {"release", show_release},
    {"diff", diff_releases},     {"rollback", roll_back},
    {"promote", promote},        {"import", import_files},
    {"history", show_history},   {0},
};
