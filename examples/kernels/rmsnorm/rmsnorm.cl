/* y = x / sqrt(mean(x^2) + epsilon) * gain. A work-group takes ROWS rows, with LANES items each. */

TF_KERNEL void rmsnorm(__global const ushort *x, __global const ushort *gain, __global ushort *y,
                       int M, int hidden, float epsilon) {
    __local float partial[ROWS][LANES];
    int lane = get_local_id(0);
    int slot = get_local_id(1);
    size_t row = get_global_id(1);
    /* Items past the last row do nothing, but must still reach the barriers. */
    int end = row < M ? hidden : 0;

    float sum = 0.0f;
    for (int i = lane; i < end; i += LANES) {
        float value = tf_load16(x, row * hidden + i);
        sum += value * value;
    }
    partial[slot][lane] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = LANES / 2; step > 0; step /= 2) {
        if (lane < step)
            partial[slot][lane] += partial[slot][lane + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    float scale = rsqrt(partial[slot][0] / hidden + epsilon);
    for (int i = lane; i < end; i += LANES)
        tf_store16(y, row * hidden + i, tf_load16(x, row * hidden + i) * scale * tf_load16(gain, i));
}
