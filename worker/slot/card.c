#include "worker/slot/card.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "worker/child/answer.h"
#include "worker/slot/measurement.h"

#include <math.h>
#include <stdlib.h>

enum {
    FAILURES_TO_QUARANTINE = 3,
    QUARANTINE_MAX_DOUBLINGS = 6,
};

/* Gives a driver time to finish a reset. */
static const double RECOVERY_PAUSE_SECONDS = 0.5;
/* The card is idle while its health is read, so that gets about this share of its time. */
static const double HEALTH_SHARE = 0.01, HEALTH_MAX_AGE_SECONDS = 0.025;

bool card_open(struct card *card, const struct device *device, struct error *error) {
    *card = (struct card){.device = device, .lock = card_lock_open(device, error)};
    if (!card->lock)
        return false;
    card_try_to_take(card, false);
    if (card->state == CARD_WAITING)
        log_info("another worker holds card %s; waiting for it", device->uuid);
    return true;
}

void card_close(struct card *card) {
    if (card->monitor)
        health_close(card->monitor);
    card_lock_close(card->lock);
    free(card->reason);
}

void card_try_to_take(struct card *card, bool connected) {
    bool taken = (connected || !card_is_wanted_elsewhere(card)) && card_lock_take(card->lock);
    card_lock_want(card->lock, connected && !taken);
    if (taken) {
        card->state = CARD_READY;
        log_info("using card %s (%s)", card->device->uuid, card->device->name);
    }
}

bool card_is_wanted_elsewhere(const struct card *card) {
    return card_lock_wanted_by_another(card->lock);
}

void card_give_up(struct card *card) {
    log_info("leaving card %s to a worker that has a coordinator", card->device->uuid);
    card_lock_release(card->lock);
    card->state = CARD_WAITING;
}

const struct health *card_health(struct card *card, double age) {
    if (card->monitor && clock_now() - card->health_at < age)
        return &card->health;
    if (!card->monitor)
        card->monitor = health_open(card->device);
    double began = clock_now();
    card->health = health_read(card->monitor);
    card->health_at = clock_now();
    card->health_seconds = card->health_at - began;
    if (health_is_disturbed(&card->health))
        card->disturbance = card->health;
    return &card->health;
}

void card_begin_measurement(struct card *card) {
    card->disturbance = (struct health){0};
}

const struct health *card_end_measurement(struct card *card, bool final) {
    bool urgent = final || card->health.lost || health_is_disturbed(&card->health);
    double age = fmin(card->health_seconds / HEALTH_SHARE, HEALTH_MAX_AGE_SECONDS);
    const struct health *fresh = card_health(card, urgent ? 0 : age);
    return !fresh->lost && health_is_disturbed(&card->disturbance) ? &card->disturbance : fresh;
}

void card_suspect(struct card *card, enum runner_kind kind) {
    card->suspect = true;
    card->suspect_kind = kind;
}

void card_selftest_passed(struct card *card) {
    if (card->state == CARD_QUARANTINED) {
        log_warning("card %s passes its selftest again, and is back in use", card->device->uuid);
        card->state = CARD_READY;
    }
    card->suspect = false;
    card->failures = 0;
    /* The handles of a card that was reset may be stale. */
    if (card->monitor && card->health.lost) {
        health_close(card->monitor);
        card->monitor = NULL;
    }
}

void card_selftest_failed(struct card *card, const char *message, double quarantine_seconds) {
    if (++card->failures < FAILURES_TO_QUARANTINE) {
        log_info("card %s failed its selftest: %s", card->device->uuid, message);
        card->resume_at = clock_now() + RECOVERY_PAUSE_SECONDS * card->failures;
        return;
    }
    char *tidy = answer_tidy_message(message);
    free(card->reason);
    card->reason = xasprintf("failed its selftest %u times in a row: %s", card->failures, tidy);
    free(tidy);
    if (card->state != CARD_QUARANTINED)
        log_warning("card %s is quarantined: it %s", card->device->uuid, card->reason);
    card->state = CARD_QUARANTINED;
    double doublings = fmin(card->failures - FAILURES_TO_QUARANTINE, QUARANTINE_MAX_DOUBLINGS);
    card->resume_at = clock_now() + quarantine_seconds * exp2(doublings);
}
