#include "worker/slot/offers.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdlib.h>

enum {
    /* Far more jobs than a card serves at one time. */
    MAX_OFFERS = 1024
};

static void drop(struct offers *offers, size_t index) {
    survey_free(offers->items[index].survey);
    free(offers->items[index].environment);
    free(offers->items[index].stock_failure);
    ARRAY_REMOVE(offers->items, offers->count, index);
}

struct served_job *offers_find(const struct offers *offers, uint64_t job) {
    for (size_t i = offers->count; i-- > 0;)
        if (offers->items[i].job == job)
            return &offers->items[i];
    return NULL;
}

void offers_add(struct offers *offers, struct survey *survey, char *environment) {
    const struct served_job *earlier = offers_find(offers, survey->wire->job);
    if (earlier || offers->count == MAX_OFFERS)
        drop(offers, earlier ? (size_t)(earlier - offers->items) : 0);
    *ARRAY_APPEND(offers->items, offers->count) =
        (struct served_job){survey->wire->job, survey, environment, .confirmed = true};
}

void offers_doubt(struct offers *offers, enum runner_kind kind) {
    for (size_t i = 0; i < offers->count; i++)
        offers->items[i].confirmed &= offers->items[i].survey->kind != kind;
}

void offer_confirm(struct served_job *offer, char *environment) {
    offer->confirmed = true;
    offer->outdated |= !text_equal(environment, offer->environment);
    free(offer->environment);
    offer->environment = environment;
}

void offer_blame_stock(struct served_job *offer, const char *message) {
    if (offer && ++offer->stock_faults == 2)
        offer->stock_failure = xstrdup(message);
}

void offers_free(struct offers *offers) {
    while (offers->count)
        drop(offers, offers->count - 1);
    free(offers->items);
}
