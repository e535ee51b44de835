/* Adds up each token's slots that this rank computed. */

TF_KERNEL void sum_slots(__global const ushort *down, __global const int *topk_ids,
                         __global ushort *c, int E, int hidden, int top_k) {
    int pieces = (hidden + TF_LOCAL_0 - 1) / TF_LOCAL_0;
    size_t token = (int)get_group_id(0) / pieces;
    int column = (int)get_group_id(0) % pieces * TF_LOCAL_0 + (int)get_local_id(0);
    if (column >= hidden)
        return;
    float sum = 0.0f;
    for (size_t slot = token * top_k; slot < (token + 1) * top_k; slot++) {
        if ((uint)topk_ids[slot] < (uint)E)
            sum += tf_load16(down, slot * hidden + column);
    }
    tf_store16(c, token * hidden + column, sum);
}
