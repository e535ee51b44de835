#include "cli/prove/cards.h"

#include "cli/scope.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "worker/slot/card_lock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const double LOCK_POLL_SECONDS = 0.05, NOTICE_SECONDS = 1;

/* A pin is "NAME=card", and the variable takes a list. */
static void pin(struct cards *cards) {
    const struct device *first = &cards->devices[0];
    if (!*first->pin)
        return;
    GString *variable = g_string_new(first->pin);
    for (size_t i = 1; i < cards->count; i++)
        if (text_equal(cards->devices[i].backend, first->backend) && *cards->devices[i].pin)
            g_string_append_printf(variable, ",%s", strchr(cards->devices[i].pin, '=') + 1);
    for (const char *const *mask = first->unset; *mask; mask++)
        g_ptr_array_add(cards->variables, g_strdup(*mask));
    g_ptr_array_add(cards->variables, g_string_free(variable, false));
}

bool cards_find(struct cards *cards, const struct options *options, int64_t needed,
                struct error *error) {
    *cards = (struct cards){
        .variables = g_ptr_array_new_with_free_func(g_free),
        .locks = g_ptr_array_new_with_free_func((GDestroyNotify)card_lock_close),
    };
    g_autofree char *chosen = NULL;
    if (!scope_local_cards(options, &chosen, error) ||
        !devices_discover(chosen, &cards->devices, &cards->count, error))
        return false;
    if ((int64_t)cards->count < needed)
        return error_set(error, ERROR_INPUT,
                         "a server takes %" PRId64 " cards, and only %zu can be used here", needed,
                         cards->count);
    /* Unless the user chose, the servers see the cards as the user's own would. */
    if (chosen)
        pin(cards);
    g_ptr_array_add(cards->variables, NULL);
    return true;
}

static int by_uuid(const void *left, const void *right) {
    return strcmp(((const struct device *)left)->uuid, ((const struct device *)right)->uuid);
}

static bool take(struct card_lock *lock, const struct device *device, struct error *error) {
    card_lock_want(lock, true);
    double notice = clock_now() + NOTICE_SECONDS;
    for (bool said = false; !card_lock_take(lock); clock_sleep(LOCK_POLL_SECONDS)) {
        if (stop_signals_seen())
            return error_set(error, ERROR_FAILED, "interrupted; nothing was stored");
        if (!said && (said = clock_now() > notice))
            log_info("Waiting for %s (%s), which another tunefleet is timing on.", device->name,
                     device->uuid);
    }
    card_lock_want(lock, false);
    return true;
}

bool cards_lock(struct cards *cards, struct error *error) {
    /* In one order, so that two proofs cannot each hold a card that the other waits for. */
    qsort(cards->devices, cards->count, sizeof *cards->devices, by_uuid);
    for (size_t i = 0; i < cards->count; i++) {
        struct card_lock *lock = card_lock_open(&cards->devices[i], error);
        if (!lock)
            return false;
        g_ptr_array_add(cards->locks, lock);
        if (!take(lock, &cards->devices[i], error))
            return false;
    }
    return true;
}

void cards_free(struct cards *cards) {
    free(cards->devices);
    g_clear_pointer(&cards->variables, g_ptr_array_unref);
    g_clear_pointer(&cards->locks, g_ptr_array_unref);
    *cards = (struct cards){0};
}
