/* What the entries of files add up to, for `export` and `report`. */
#pragma once

#include "common/base/text.h"

#include <jansson.h>

/* A new object over the entries that the files hold. Times and ratios are geometric means over the
 * cells that have them, and null without any:
 *   {"cells", "measured", "default_us", "time_us", "vendor_us", "speedup", "least_speedup",
 *    "best_speedup", "shipped_speedup", "vendor_speedup", "default_cells", "shipped_cells",
 * "vendor_cells", "largest_error", "vendor_wins": [batch], "launch_hides_gain": [batch],
 *    "vendor_notes": {why there is no time: cells}, "caveats": {sentence: cells},
 *    "vllm_versions": {version: cells}}
 * "vendor_speedup" is above 1 where the vendor's library is the faster. */
json_t *figures_of_files(const json_t *files);
json_t *figures_of_file(const json_t *file);

/* A new array of the sentences that must go with the figures. */
json_t *figures_remarks(const json_t *figures);

enum {
    FIGURE_SIZE = 32
};
/* "12.3", or "-" if the member is no number. These return `buffer`. */
const char *figure_time(const json_t *object, const char *key, char buffer[FIGURE_SIZE]);
/* The mean time of "default" or "vendor"; "-" unless it is over the same cells as the tuned one. */
const char *figure_mean(const json_t *figures, const char *whose, char buffer[FIGURE_SIZE]);
/* "1.25x" */
const char *figure_ratio(const json_t *object, const char *key, char buffer[FIGURE_SIZE]);
/* "1,16,64" */
void figure_add_batches(struct text *text, const json_t *batches);
