/* Why a GPU that is in the host can or cannot be used: kernel driver, access, loader, driver. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* `root` is put before /sys and /dev: "" on a real host. With `has_gpu`, a card that cannot be
 * used is only a warning, since schedulers and containers hide the cards of other jobs. */
void drivers_check(const char *root, bool has_gpu, json_t *findings);
