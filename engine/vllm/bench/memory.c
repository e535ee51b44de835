/* Whether the servers fit on a card together, and the flags that make each keep to its share. */
#include "engine/vllm/bench/state.h"

#include <math.h>

#define CACHE_FLAG "--kv-cache-memory-bytes"
#define FRACTION_FLAG "--gpu-memory-utilization"
#define LENGTH_FLAG "--max-model-len"
static const char FRACTION_FLAGS[] = FRACTION_FLAG "|--device-memory-utilization";

static const double GIB = 1 << 30;
static const double USABLE_FRACTION = 0.95;
/* A server's context, graphs and activations, which grow with the batch that it allows. */
static const double SMALL_BATCH_OVERHEAD_GIB = 2.5, LARGE_BATCH_OVERHEAD_GIB = 5;
static const double SMALL_BATCH_SEQUENCES = 128;
/* Room for partly filled blocks, so that no request is preempted. */
static const double CACHE_MARGIN = 1.25;
static const double LEAST_CACHE_GIB = 1, LEAST_LENGTH = 256;

static double overhead(const GPtrArray *given) {
    double sequences = flags_number(given, "--max-num-seqs");
    bool small = sequences > 0 && sequences <= SMALL_BATCH_SEQUENCES;
    return GIB * (small ? SMALL_BATCH_OVERHEAD_GIB : LARGE_BATCH_OVERHEAD_GIB);
}

bool memory_is_measured(const struct bench *bench) {
    return !flags_find(bench->given_flags, CACHE_FLAG) &&
           !flags_find(bench->memory_flags, CACHE_FLAG);
}

bool memory_share(struct bench *bench, double card_bytes, bool forced) {
    const struct bench_request *request = bench->request;
    const GPtrArray *given = bench->given_flags;
    double servers = (double)bench->server_count, usable = USABLE_FRACTION * card_bytes;
    double fraction = flags_number(given, FRACTION_FLAGS), cache = flags_number(given, CACHE_FLAG);
    if (bench->server_count == 1)
        return true;
    /* These may size the cache in ways that cannot be seen from here. */
    if (flags_find(given, "--config|--num-gpu-blocks-override"))
        return forced;
    if (fraction > 0 && cache == 0)
        return forced || servers * fraction <= USABLE_FRACTION;

    double length = fmax((double)(request->input_tokens + request->output_tokens), LEAST_LENGTH);
    double tokens = fmax((double)request->most_users * length, flags_number(given, LENGTH_FLAG));
    if (cache == 0)
        cache = fmax(CACHE_MARGIN * tokens * bench->cache_bytes_per_token, LEAST_CACHE_GIB * GIB);
    double each = bench->weight_bytes + overhead(given) + cache;
    /* A server refuses to start unless its fraction of the card is free, whatever it then takes. */
    if (!forced && (servers - 1) * each + fmax(each, fraction * card_bytes) > usable)
        return false;
    if (!flags_find(given, CACHE_FLAG))
        words_add(bench->memory_flags, CACHE_FLAG "=%.0f", cache);
    if (!flags_find(given, CACHE_FLAG) && !flags_find(given, LENGTH_FLAG))
        words_add(bench->memory_flags, LENGTH_FLAG "=%.0f", length);
    if (fraction == 0)
        words_add(bench->memory_flags, FRACTION_FLAG "=%.3f", 0.5 / servers);
    return true;
}
