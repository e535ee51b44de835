/* Why a GPU that is in the host can or cannot be used: kernel driver, access, loader, driver. */
#pragma once

#include "worker/device/device.h"

#include <jansson.h>
#include <stdbool.h>

/* `root` is put before /sys and /dev: "" on a real host. With `has_gpu`, a card that cannot be
 * used is only a warning, since schedulers and containers hide the cards of other jobs. */
void drivers_check(const char *root, bool has_gpu, json_t *findings);

/* Fails where discovery fell back on the CPU although the host has a GPU, and says why that GPU
 * cannot be used. The first three arguments are those of `devices_discover`. */
MUST_CHECK bool drivers_accept_cards(const char *selection, const struct device *devices,
                                     size_t count, struct error *error);
