enum {
    very_slow,
    slow,
    wrong_element,
    unwritten_row,
    past_the_end,
    wrong_scale,
    spoils_input,
    crash,
    hang,
};

TF_KERNEL void planted(__global uchar *a, __global const float *a_scales, __global const uchar *b,
                       __global const float *b_scales, __global ushort *c, int M, int N, int K,
                       int block_n, int block_k) {
    int n = get_global_id(0);
    int m = get_global_id(1);
    int blocks = (K + block_k - 1) / block_k;
    bool last = m == M - 1 && n == N - 1;

    /* Only the last weight block of the last columns takes its neighbour's scale. */
    int shifted = FLAW == wrong_scale && n / block_n == (N - 1) / block_n ? blocks - 1 : -1;
    float sum = 0.0f;
    for (int k = 0; k < K; k++) {
        int block = k / block_k;
        sum += tf_from_e4m3(a[m * K + k]) * a_scales[m * blocks + block] *
               tf_from_e4m3(b[n * K + k]) *
               b_scales[n / block_n * blocks + block - (block == shifted)];
    }

    volatile int idle = FLAW == very_slow ? 100 * K : FLAW == slow ? 10 * K : FLAW == hang;
    while (idle > 0)
        idle -= FLAW != hang;
    if (FLAW == crash)
        *(__global volatile int *)(size_t)idle = 1;
    if (FLAW == spoils_input)
        a[m * K + n % K] = 0;
    if (FLAW == past_the_end && last)
        c[M * N] = 0;
    if (FLAW != unwritten_row || m != M / 2)
        tf_store16(c, m * N + n, FLAW == wrong_element && last ? sum + 1.0f : sum);
}
