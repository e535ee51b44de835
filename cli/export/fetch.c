#include "cli/export/fetch.h"

#include "common/base/memory.h"
#include "common/release/release_json.h"
#include "engine/layout.h"

#include <string.h>

static bool check_file(struct release *release, struct release_file *file, struct error *error) {
    /* A coordinator of 0.1.0 sends only the name. */
    if (!file->layout || !file->device_name) {
        struct file_name name;
        if (!layout_parse_name(file->name, &name, error))
            return error_prefix(error, "a file of the release");
        file->layout = name.layout->id;
        file->device_name = arena_text(&release->arena, name.device);
    }
    if (!layout_find(file->layout))
        return error_set(error, ERROR_FAILED,
                         "%.255s has the layout \"%.64s\", which needs a newer tunefleet",
                         file->name, file->layout);
    /* No name from a coordinator may lead out of its folder, or replace another kind of file. */
    return (!strchr(file->name, '/') && layout_of_name(file->name)) ||
           error_set(error, ERROR_INPUT, "a file of the release: %.255s is no config file's name",
                     file->name);
}

struct release *fetch_release(struct session *session, struct release_place place, json_t *problems,
                              struct error *error) {
    json_t *arguments =
        json_pack("{sI ss* ss* so* sb}", "release", (json_int_t)place.number, "device_model",
                  place.device, "channel", place.channel, "problems", problems, "layouts", true);
    json_t *answer = session_call(session, "release", arguments, error);
    if (!answer)
        return NULL;
    struct release *release =
        json_is_null(answer) ? xcalloc(1, sizeof *release) : release_from_json(answer, error);
    json_decref(answer);
    for (size_t i = 0; release && i < release->file_count; i++)
        if (!check_file(release, &release->files[i], error))
            g_clear_pointer(&release, release_free);
    return release;
}
