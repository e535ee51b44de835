#include "common/release/offer.h"

#include "common/base/text.h"

static bool is_barred(const struct offer *offer) {
    /* What the campaign published before may since have been replaced or rolled back. */
    if (offer->published)
        return true;
    /* A recheck speaks only for the entries that it checked, and so undoes no rollback. */
    if (offer->recheck && (!offer->held.config || offer->held.config != offer->rechecked_config))
        return true;
    return offer->simulated && offer->problem_measured;
}

/* The same config with other times alone is no reason for a release. */
static bool knows_more(const struct offer *offer) {
    const struct winner *offered = &offer->offered, *held = &offer->held;
    /* A reused decision is a new row, but its figures are as old as its task. */
    bool newer = offered->decision > held->decision && offered->task >= held->task;
    return (offered->complete && !held->complete) || (offered->checks & ~held->checks) ||
           (newer && offered->stock && !text_equal(offered->stock, held->stock));
}

/* A winner that never met the entry that it would replace must be faster. */
static bool displaces(const struct offer *offer) {
    bool met = offer->held_was_met || !(offer->reused || offer->overtaken);
    return met || offer->offered.time_us < offer->held.time_us;
}

bool offer_is_taken(const struct offer *offer) {
    if (is_barred(offer))
        return false;
    if (!offer->held.decision || !offer->held_in_file ||
        offer->held.environment != offer->offered.environment)
        return true;
    return offer->held.config == offer->offered.config ? knows_more(offer) : displaces(offer);
}
