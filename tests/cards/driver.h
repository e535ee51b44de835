/* A Level Zero driver for tests. The real loader loads it through ZE_ENABLE_ALT_DRIVERS, and it
 * runs SPIR-V on an OpenCL CPU device. Its cards have no PCI vendor, which marks them as simulated.
 *
 *   TEST_DRIVER_CARDS    how many cards (default 1)
 *   TEST_DRIVER_FAULTS   "CARD:FAULT,...", with the faults below
 *   TEST_DRIVER_STATE    a folder that gets a file "CARD.FAULT" when that fault strikes
 *   TEST_DRIVER_OLD      if set, the driver predates zeInitDrivers
 *
 *   hang, lost   one timed launch, in whichever process comes first, never ends or loses the card
 *   broken       every launch loses the card
 *   wrong        launches do nothing
 *   wrap         the timer has 32 bits, and wraps during every launch
 *   throttle     the first reading after a timed launch shows thermal throttling
 *   hot          every reading does
 *   capped       the card is at its power limit
 *   denied       Sysman behaves as for an unprivileged user
 *   stranger     the process named by TEST_DRIVER_STRANGER has run work on the card
 *   older        the card is of another product family
 *   integrated   the card is an integrated GPU */
#pragma once

#include <level_zero/ze_ddi.h>
#include <level_zero/zes_ddi.h>
#include <stdbool.h>

#define EXPORT __attribute__((visibility("default")))

enum {
    MAX_CARDS = 16,
    TICKS_PER_SECOND = 19200000, /* not a whole number of nanoseconds a tick */
    MAX_LOCAL_BYTES = 128 << 10,
    MAX_GROUP_SIZE = 1024,
    COMPUTE_QUEUE_GROUP = 1,
};

struct card {
    int index;
    bool lost;
};

extern struct card cards[MAX_CARDS];

int card_count(void);
ze_device_uuid_t card_uuid(const struct card *card);
bool card_has(const struct card *card, const char *fault);
/* Leaves the event's file. True only for the first caller among all processes. */
bool card_mark(const struct card *card, const char *event);
bool card_marked(const struct card *card, const char *event);

/* Answers Level Zero's question "how many, and which" from `available` handles. */
ze_result_t list_handles(uint32_t *count, void *out, void *const *handles, uint32_t available);
