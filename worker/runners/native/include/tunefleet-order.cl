/* The order in which a GEMM's work-groups take the tiles of its output. */
#ifndef TF_ORDER
#define TF_ORDER

/* This work-group's first output row (x) and column (y). Consecutive work-groups walk down
 * `band` tiles before they move right, so that they find each other's weights in the cache. */
TF_INLINE int2 tile_origin(int M, int N, int band) {
    int tiles_m = (M + TILE_M - 1) / TILE_M;
    int per_band = band * ((N + TILE_N - 1) / TILE_N);
    int first = (int)get_group_id(0) / per_band * band;
    int within = (int)get_group_id(0) % per_band;
    int height = min(band, tiles_m - first);
    return (int2)((first + within % height) * TILE_M, within / height * TILE_N);
}

#endif
