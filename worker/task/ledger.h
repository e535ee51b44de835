/* Where a card's wall time went since its last report. */
#pragma once

#include <jansson.h>

enum phase {
    PHASE_IDLE,
    PHASE_START,
    PHASE_PLAN,
    PHASE_COMPILE_WAIT,
    PHASE_OVERHEAD, /* the part of measuring that the runner does not account for */
    PHASE_LOAD,
    PHASE_INPUTS,
    PHASE_REFERENCE,
    PHASE_CHECK,
    PHASE_CAPTURE,
    PHASE_TIMING,
    PHASE_COMPILE, /* summed over the pool's processes, beside the card's time */
    PHASES,
};

struct ledger {
    double seconds[PHASES];
    enum phase phase;
    double since;
};

const char *phase_name(enum phase phase);
/* Books the time so far to the phase that ends. */
void ledger_enter(struct ledger *ledger, enum phase phase);
/* Moves what a runner's "seconds" account for out of the overhead. */
void ledger_itemise(struct ledger *ledger, const json_t *seconds);
/* Hands over the sums, and starts again from zero. */
void ledger_take(struct ledger *ledger, double seconds[PHASES]);

/* Fills the `seconds` map of a Result or an Offer, whose entries are of distinct types. */
#define LEDGER_TO_WIRE(seconds_by_phase, message, entries, pointers, initialise)                   \
    do {                                                                                           \
        (message).seconds = (pointers);                                                            \
        for (enum phase phase = 0; phase < PHASES; phase++) {                                      \
            initialise(&(entries)[phase]);                                                         \
            (entries)[phase].key = (char *)phase_name(phase);                                      \
            (entries)[phase].has_value = true;                                                     \
            (entries)[phase].value = (seconds_by_phase)[phase];                                    \
            if ((seconds_by_phase)[phase] > 0)                                                     \
                (pointers)[(message).n_seconds++] = &(entries)[phase];                             \
        }                                                                                          \
    } while (0)
