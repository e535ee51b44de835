/* Whether a card may be used: its lock, its health, and its recovery from coordinator. */
#pragma once

#include "worker/child/runner.h"
#include "worker/slot/card_lock.h"

enum card_state {
    CARD_WAITING, /* another worker holds it */
    CARD_READY,
    CARD_QUARANTINED,
};

struct card {
    const struct device *device;
    enum card_state state;
    char *reason; /* for a quarantine */
    /* After a fault nothing runs until a fresh runner of this kind has passed its selftest. */
    bool suspect;
    enum runner_kind suspect_kind;
    double resume_at;
    struct card_lock *lock;
    struct health_monitor *monitor;
    struct health health;
    double health_at, health_seconds; /* when it was read, and how long that took */
    struct health disturbance;        /* the latest such reading since a measurement began */
    unsigned failures;                /* of selftests, in a row */
};

/* Takes the lock if it is free. On failure the card needs no closing. */
MUST_CHECK bool card_open(struct card *card, const struct device *device, struct error *error);
void card_close(struct card *card);

/* A worker without a coordinator has no use for a card, and leaves it to one that has. Otherwise
 * two `tune` commands could each hold one of the card and the database, and wait for ever. */
void card_try_to_take(struct card *card, bool connected);
bool card_is_wanted_elsewhere(const struct card *card);
void card_give_up(struct card *card);

/* A reading that is at most `age` seconds old. */
const struct health *card_health(struct card *card, double age);
void card_begin_measurement(struct card *card);
/* The latest reading, unless one during the measurement showed a disturbance that has since passed.
 * A final gets a fresh one; short measurements of the search may share one. */
const struct health *card_end_measurement(struct card *card, bool final);

void card_suspect(struct card *card, enum runner_kind kind);
void card_selftest_passed(struct card *card);
/* Repeated failure quarantines the card, which is then tested at ever longer intervals. */
void card_selftest_failed(struct card *card, const char *message, double quarantine_seconds);
