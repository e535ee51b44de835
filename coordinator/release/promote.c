#include "coordinator/release/promote.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/release/compose.h"
#include "db/promotion.h"
#include "db/releases.h"

#include <inttypes.h>

static bool check_entry(const struct draft *draft, const struct promoted_entry *entry,
                        struct error *error) {
    if (entry->wrong_in)
        return error_set(error, ERROR_INPUT,
                         "release %" PRId64 " cannot be promoted: campaign %" PRId64
                         " found its entry for %s at M=%" PRId64
                         " wrong; `tunefleet recheck` in its channel replaces it",
                         draft->promoted_from, entry->wrong_in, entry->label, entry->batch);
    return !entry->over_real ||
           error_set(error, ERROR_INPUT,
                     "release %" PRId64 " cannot be promoted: its %s is simulated, and channel "
                     "\"%s\" has it from a real card",
                     draft->promoted_from, entry->label, draft->channel);
}

static bool take_entries(struct db *db, struct draft *draft, struct arena *arena, size_t *count,
                         struct error *error) {
    const struct promoted_entry *found = db_promoted_entries(db, draft, arena, count, error);
    if (!found || !*count)
        return found;
    struct draft_entry *entries = arena_array(arena, *count, sizeof *entries);
    struct changed_problem *changes = arena_array(arena, *count, sizeof *changes);
    json_t *measured = arena_json(arena, json_array());
    for (size_t i = 0; i < *count; i++) {
        if (!check_entry(draft, &found[i], error))
            return false;
        entries[i] = found[i].entry;
        changes[i] = (struct changed_problem){found[i].problem_id, entries[i].decision,
                                              layout_find(found[i].layout), found[i].device_name};
        if (found[i].real)
            json_array_append_new(measured, json_integer(found[i].problem_id));
    }
    return db_draft_open(db, draft, error) &&
           db_draft_put_entries(db, draft, entries, *count, error) &&
           db_draft_adopt_imports(db, draft, measured, error) &&
           compose_files(db, draft, changes, *count, error) && db_draft_close(db, draft, error);
}

json_t *release_promote(struct db *db, int64_t number, const char *channel, const char *actor,
                        struct error *error) {
    struct arena arena = {0};
    struct release_heading source = {0};
    bool ok = db_release_heading(db, number, &arena, &source, error);
    if (ok && text_equal(source.channel, channel))
        ok = error_set(error, ERROR_INPUT,
                       "release %" PRId64 " is of channel \"%s\" already; `tunefleet rollback "
                       "%" PRId64 "` makes it current",
                       number, channel, number);
    g_autofree char *note =
        ok ? g_strdup_printf("release %" PRId64 " of %s", number, source.channel) : NULL;
    struct draft draft = {source.device_model, channel, note, .promoted_from = number,
                          .actor = actor};
    size_t count = 0;
    json_t *answer = NULL;
    if (ok && db_begin(db, error) &&
        db_end(db,
               db_draft_lock(db, &draft, error) && take_entries(db, &draft, &arena, &count, error),
               error))
        answer = json_pack("{sI so sI ss ss sI}", "release",
                           (json_int_t)(draft.release ? draft.release : draft.parent), "previous",
                           draft.parent ? json_integer(draft.parent) : json_null(), "promoted_from",
                           (json_int_t)number, "device_model", draft.device_model, "channel",
                           channel, "entries", (json_int_t)count);
    arena_clear(&arena);
    return answer;
}
