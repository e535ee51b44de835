#include "coordinator/release/publish.h"

#include "coordinator/release/compose.h"
#include "db/offers.h"
#include "db/rechecks.h"

static bool take_offers(struct db *db, struct draft *draft, struct arena *arena,
                        struct error *error) {
    size_t count, taken = 0;
    const struct cell_offer *offers = db_offers(db, draft, arena, &count, error);
    if (!offers)
        return false;
    struct draft_entry *entries = arena_array(arena, count, sizeof *entries);
    struct changed_problem *changes = arena_array(arena, count, sizeof *changes);
    json_t *measured = arena_json(arena, json_array());
    for (const struct cell_offer *each = offers; each < offers + count; each++) {
        if (!offer_is_taken(&each->offer))
            continue;
        const struct winner *winner = &each->offer.offered;
        entries[taken] = (struct draft_entry){each->cell, winner->config, winner->decision};
        changes[taken++] = (struct changed_problem){each->problem_id, winner->decision};
        if (!each->offer.simulated)
            json_array_append_new(measured, json_integer(each->problem_id));
    }
    return !taken || compose_release(db, draft, entries, changes, taken, measured, error);
}

bool release_publish(struct db *db, int64_t campaign, int64_t *release, struct error *error) {
    if (!db_begin(db, error))
        return false;
    struct arena arena = {0};
    struct draft draft = {.campaign = campaign};
    bool ok = db_draft_of_campaign(db, &draft, &arena, error) && db_draft_lock(db, &draft, error) &&
              take_offers(db, &draft, &arena, error);
    *release = draft.release ? draft.release : draft.parent;
    arena_clear(&arena);
    return db_end(db, ok && db_campaign_set_release(db, campaign, *release, error), error);
}

bool release_conclude(struct db *db, int64_t campaign, struct error *error) {
    bool held;
    int64_t release;
    return db_recheck_record(db, campaign, error) &&
           db_recheck_holds_back(db, campaign, &held, error) &&
           (held || release_publish(db, campaign, &release, error));
}
