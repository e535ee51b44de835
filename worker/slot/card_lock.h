/* The lock that keeps two processes of a host from timing on one card, whoever runs them. */
#pragma once

#include "worker/device/device.h"

struct card_lock;

/* The lock's file lies in $TUNEFLEET_LOCK_DIR, else /run/lock, else /tmp. */
struct card_lock *card_lock_open(const struct device *device, struct error *error);
/* Releases it. Accepts NULL. */
void card_lock_close(struct card_lock *lock);
/* Never waits. False while another holds it. */
bool card_lock_take(struct card_lock *lock);
void card_lock_release(struct card_lock *lock);
/* Tells the holder that we have use for the card, or no longer. */
void card_lock_want(struct card_lock *lock, bool wanted);
bool card_lock_wanted_by_another(const struct card_lock *lock);
