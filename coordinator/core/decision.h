/* The rules that pick a cell's winner. They see only numbers. */
#pragma once

#include "common/base/stats.h"

#include <stdbool.h>
#include <stdint.h>

/* One config in one final. */
struct contender {
    bool valid;             /* right and timed, at the key and at any ragged size */
    struct interval time;   /* at the key */
    struct interval ragged; /* zero without a ragged size */
    double error;           /* the larger of its two relative errors */
    bool outranked;         /* see `decision_rank_against_stock` */
    bool is_default, is_current, is_shipped;
    unsigned wins; /* cells of the campaign that already use it */
};

/* In a race the default is stock. It outranks whatever is not clearly faster at both sizes, or is
 * less exact. Without a valid stock there is nothing to beat, and it outranks all. */
void decision_rank_against_stock(struct contender *contenders, size_t count);

/* Valid, not outranked, and not clearly slower than the default at the ragged size. */
bool decision_eligible(const struct contender *contenders, size_t count, size_t index);
/* The fastest eligible contender, unless it fails to beat the current entry, the default or the
 * shipped one by more than the noise, or ties with a config in use. The shipped entry, even if
 * not eligible, takes the place of a winner that is clearly slower. NULL if none is eligible. */
const struct contender *decision_winner(const struct contender *contenders, size_t count);
/* Whether noise leaves it open which is fastest, by a margin that matters. */
bool decision_unclear(const struct contender *contenders, size_t count);

/* "same", "slower" or "invalid", for the contender that is the current entry. It is slower when it
 * has clearly lost to its published time (0: none) or to a rival. A `threshold` above 0 is the
 * share that it may lose to either. */
const char *decision_recheck(const struct contender *contenders, size_t count, double before_us,
                             double before_high_us, double threshold);

/* A batch size, odd where possible, that vLLM serves with the entry at `key`: it takes the nearest
 * of `keys`, and of two the lower. 0 if there is none. */
int64_t decision_ragged_batch(const int64_t *keys, size_t count, int64_t key);
