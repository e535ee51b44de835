#include "coordinator/release/promote.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "coordinator/release/compose.h"
#include "db/promotion.h"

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
    return compose_release(db, draft, entries, changes, *count, measured, error);
}

json_t *release_promote(struct db *db, const struct release_heading *source, const char *channel,
                        const char *actor, struct error *error) {
    int64_t number = source->release;
    if (text_equal(source->channel, channel)) {
        error_set(error, ERROR_INPUT,
                  "release %" PRId64 " is of channel \"%s\" already; `tunefleet rollback "
                  "%" PRId64 "` makes it current",
                  number, channel, number);
        return NULL;
    }
    g_autofree char *note = g_strdup_printf("release %" PRId64 " of %s", number, source->channel);
    struct draft draft = {source->device_model, channel, note, .promoted_from = number,
                          .actor = actor};
    struct arena arena = {0};
    size_t count = 0;
    bool ok = db_begin(db, error) && db_end(db,
                                            db_draft_lock(db, &draft, error) &&
                                                take_entries(db, &draft, &arena, &count, error),
                                            error);
    arena_clear(&arena);
    if (!ok)
        return NULL;
    return json_pack("{sI so sI ss ss sI}", "release",
                     (json_int_t)(draft.release ? draft.release : draft.parent), "previous",
                     draft.parent ? json_integer(draft.parent) : json_null(), "promoted_from",
                     (json_int_t)number, "device_model", draft.device_model, "channel", channel,
                     "entries", (json_int_t)count);
}
