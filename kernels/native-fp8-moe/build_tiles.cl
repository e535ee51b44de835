/* Turns routing into tile descriptors, in one work-group. Tile t multiplies the slots
 * tile_rows[t * tile_m ...] by the expert tile_experts[t]. All `capacity` tiles are written, with
 * -1 where unused, so the buffers need no fill and may hold an earlier, larger call's values. */

TF_KERNEL void build_tiles(__global const int *topk_ids, __global int *tile_experts,
                           __global int *tile_rows, int slots, int E, int tile_m, int capacity) {
    __local int counts[MAX_EXPERTS];
    __local int cursors[MAX_EXPERTS];
    __local int used[1];
    int item = get_local_id(0);

    for (int expert = item; expert < E; expert += TF_LOCAL_0)
        counts[expert] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    /* Other ids belong to other ranks. */
    for (int slot = item; slot < slots; slot += TF_LOCAL_0) {
        if ((uint)topk_ids[slot] < (uint)E)
            atomic_inc(&counts[topk_ids[slot]]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (item == 0) {
        int tiles = 0;
        for (int expert = 0; expert < E; expert++) {
            cursors[expert] = tiles * tile_m;
            tiles += (counts[expert] + tile_m - 1) / tile_m;
        }
        used[0] = tiles;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int expert = item; expert < E; expert += TF_LOCAL_0) {
        int end = cursors[expert] + counts[expert];
        for (int row = cursors[expert]; row < end; row += tile_m)
            tile_experts[row / tile_m] = expert;
        for (int row = end; row < (end + tile_m - 1) / tile_m * tile_m; row++)
            tile_rows[row] = -1;
    }
    for (int tile = used[0] + item; tile < capacity; tile += TF_LOCAL_0)
        tile_experts[tile] = -1;
    for (int row = used[0] * tile_m + item; row < capacity * tile_m; row += TF_LOCAL_0)
        tile_rows[row] = -1;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int slot = item; slot < slots; slot += TF_LOCAL_0) {
        if ((uint)topk_ids[slot] < (uint)E)
            tile_rows[atomic_inc(&cursors[topk_ids[slot]])] = slot;
    }
}
