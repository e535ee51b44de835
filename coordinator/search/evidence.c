#include "coordinator/search/evidence.h"

#include "common/base/memory.h"

#include <stdlib.h>

void evidence_forget(struct evidence_cache *cache) {
    for (size_t i = 0; i < cache->count; i++)
        free(cache->comparisons[i]);
    free(cache->comparisons);
    cache->comparisons = NULL;
    cache->count = 0;
}

struct evidence evidence_of(struct evidence_cache *cache, size_t point, size_t source,
                            float correlation) {
    if (point >= cache->count) {
        size_t count = cache->ledger->point_count;
        cache->comparisons = xrealloc(cache->comparisons, count, sizeof(struct comparison *));
        while (cache->count < count)
            cache->comparisons[cache->count++] = NULL;
    }
    if (!cache->comparisons[point]) {
        struct comparison *made = cache->comparisons[point] = xcalloc(1, sizeof *made);
        made->config = coordinates_of(cache->ledger->space, cache->ledger->points[point].config);
        similarity_compare(cache->similarity, &made->config, cache->candidates->coordinates,
                           cache->candidates->count, made->similarities);
    }
    return (struct evidence){cache->comparisons[point], source, correlation};
}
