/* SiLU(gate) * up, quantised to FP8. A work-group makes one block of one slot. */

TF_INLINE float gated(__global const ushort *row, int n, int N) {
    float gate = tf_load16(row, n);
    return gate / (1.0f + exp(-gate)) * tf_load16(row, N + n);
}

TF_KERNEL void activate(__global const ushort *gate_up, __global const int *topk_ids,
                        __global uchar *activated, __global float *scales, int E, int N,
                        int block_k) {
    __local float maxima[TF_LOCAL_0];
    int blocks = (N + block_k - 1) / block_k;
    size_t slot = (int)get_group_id(0) / blocks;
    int start = (int)get_group_id(0) % blocks * block_k;
    int end = (uint)topk_ids[slot] < (uint)E ? min(start + block_k, N) : start;
    int item = get_local_id(0);
    __global const ushort *row = gate_up + slot * 2 * N;

    float largest = 1e-10f;
    for (int n = start + item; n < end; n += TF_LOCAL_0)
        largest = fmax(largest, fabs(gated(row, n, N)));
    maxima[item] = largest;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int i = 0; i < TF_LOCAL_0; i++)
        largest = fmax(largest, maxima[i]);
    float scale = largest / 448.0f;
    for (int n = start + item; n < end; n += TF_LOCAL_0)
        activated[slot * N + n] = tf_to_e4m3(gated(row, n, N) / scale);
    if (item == 0)
        scales[get_group_id(0)] = scale;
}
