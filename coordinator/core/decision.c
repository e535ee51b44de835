#include "coordinator/core/decision.h"

#include "common/kernel/kernel.h"

/* A gain below this is not worth another binary for the server to compile. */
static const double TIE = 1.005;
/* However noisy the timings are, an incumbent keeps its place by no more than this. */
static const double MAX_DOUBT = 1.02;
static const double NOISY = 1.01;
static const double RAGGED_LOSS = 1.01;
static const double REGRESSION = 1.03;
static const double MOST_ERROR = 1.1; /* as a multiple of stock's */

static bool clearly_slower(struct interval time, struct interval than, double margin) {
    return time.low > than.high && time.median > than.median * margin;
}

static bool beats_stock(const struct contender *contender, const struct contender *stock) {
    return contender->error <= MOST_ERROR * stock->error &&
           clearly_slower(stock->time, contender->time, NOISY) &&
           (stock->ragged.median == 0 || clearly_slower(stock->ragged, contender->ragged, NOISY));
}

void decision_rank_against_stock(struct contender *contenders, size_t count) {
    const struct contender *stock = NULL;
    for (size_t i = 0; i < count; i++)
        if (contenders[i].is_default && contenders[i].valid)
            stock = &contenders[i];
    for (size_t i = 0; i < count; i++)
        contenders[i].outranked =
            !stock || (&contenders[i] != stock && !beats_stock(&contenders[i], stock));
}

bool decision_eligible(const struct contender *contenders, size_t count, size_t index) {
    for (size_t i = 0; i < count; i++)
        if (contenders[i].is_default && contenders[i].valid &&
            clearly_slower(contenders[index].ragged, contenders[i].ragged, RAGGED_LOSS))
            return false;
    return contenders[index].valid && !contenders[index].outranked;
}

static const struct contender *fastest(const struct contender *contenders, size_t count) {
    const struct contender *best = NULL;
    for (size_t i = 0; i < count; i++)
        if (decision_eligible(contenders, count, i) &&
            (!best || contenders[i].time.median < best->time.median))
            best = &contenders[i];
    return best;
}

/* Ranks the contenders that tie with the fastest: the current entry, the default, the shipped
 * entry, then configs by how many cells use them. 0 for one that is beaten. */
static uint64_t claim(const struct contender *contender, const struct contender *best) {
    double ratio = contender->time.median / best->time.median;
    unsigned standing =
        contender->is_current << 2 | contender->is_default << 1 | contender->is_shipped;
    if (standing > 0 && ratio <= MAX_DOUBT && !clearly_slower(contender->time, best->time, TIE))
        return (uint64_t)standing << 40;
    return ratio <= TIE ? 2 * (uint64_t)contender->wins + (contender == best) : 0;
}

const struct contender *decision_winner(const struct contender *contenders, size_t count) {
    const struct contender *best = fastest(contenders, count), *winner = best;
    for (size_t i = 0; best && i < count; i++)
        if (decision_eligible(contenders, count, i) &&
            claim(&contenders[i], best) > claim(winner, best))
            winner = &contenders[i];
    /* The server runs the shipped entry today, so keeping it cannot make the server slower. */
    for (size_t i = 0; winner && i < count; i++)
        if (contenders[i].is_shipped && contenders[i].valid &&
            clearly_slower(winner->time, contenders[i].time, MAX_DOUBT))
            winner = &contenders[i];
    return winner;
}

bool decision_unclear(const struct contender *contenders, size_t count) {
    const struct contender *best = fastest(contenders, count);
    for (size_t i = 0; best && i < count; i++) {
        const struct interval *rival = &contenders[i].time;
        if (&contenders[i] != best && decision_eligible(contenders, count, i) &&
            best->time.high > rival->low * NOISY * NOISY)
            return true;
    }
    return false;
}

const char *decision_recheck(const struct contender *contenders, size_t count, double before_us,
                             double before_high_us, double threshold) {
    size_t current = 0;
    while (current < count && !contenders[current].is_current)
        current++;
    if (current == count || !contenders[current].valid || !fastest(contenders, count))
        return "invalid";
    struct interval time = contenders[current].time;
    struct interval before = {.median = before_us, .high = before_high_us};
    bool displaced = !decision_eligible(contenders, count, current) &&
                     decision_winner(contenders, count) != &contenders[current];
    bool usual = threshold == 0;
    bool slower =
        (usual && displaced) ||
        (before_us > 0 && clearly_slower(time, before, usual ? REGRESSION : 1 + threshold)) ||
        clearly_slower(time, fastest(contenders, count)->time, usual ? MAX_DOUBT : 1 + threshold);
    return slower ? "slower" : "same";
}

int64_t decision_ragged_batch(const int64_t *keys, size_t count, int64_t key) {
    int64_t first = 2, last = MAX_DIMENSION; /* M = 1 has a binary of its own */
    bool largest = true;
    for (size_t i = 0; i < count; i++) {
        int64_t middle = (keys[i] + key) / 2;
        if (keys[i] < key && middle + 1 > first)
            first = middle + 1;
        if (keys[i] > key && middle < last)
            last = middle;
        largest &= keys[i] <= key;
    }
    /* Halfway to the next entry; below the largest key, so as to need no more memory than it. */
    int64_t above = (key + last + 1) / 2, below = key % 2 == 0 ? key - 1 : key - 2;
    const int64_t choices[] = {largest ? below : above | 1, (key + 1) | 1, below, key + 1, key - 1};
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++)
        if (choices[i] != key && choices[i] >= first && choices[i] <= last)
            return choices[i];
    return 0;
}
