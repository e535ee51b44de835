enum {
    none, tf32, atomic, last_row, slightly_off, unwritten, wrong_state, changes_input,
    changes_weight, past_input, past_output, stale_max, stale_min, stale_sum, sometimes
};

TF_KERNEL void flawed(__global float *x, __global float *w, __global float *y,
                      __global float *state, volatile __global int *mark, int M, int n) {
    int first = get_group_id(0) * 128;
    bool again = FLAW == sometimes && first + 128 >= M && mark[0] == M;
    for (int row = first; row < min(M, first + 128); row++) {
        for (int at = row * n; at < row * n + n; at++) {
            float given = x[at], result = 2 * given + w[at - row * n] + again;
            if (FLAW == tf32)
                result *= 1.001f;
            if (FLAW == slightly_off)
                result *= 1.015f;
            if (FLAW == last_row && row == M - 1)
                result *= 1.07f;
            if ((FLAW == stale_max && y[at] > result) || (FLAW == stale_min && y[at] < result))
                result = y[at];
            if (FLAW == stale_sum)
                result += 0 * y[at];
            if (FLAW != unwritten || row != 1)
                y[at] = result;
            if (FLAW == atomic)
                atomic_xchg(state + at, state[at] + given);
            else if (FLAW != wrong_state)
                state[at] += given;
            if (FLAW == changes_input)
                x[at] = result;
        }
    }
    if (first + 128 >= M)
        mark[0] = M;
    if (FLAW == changes_weight)
        w[0] = 1;
    if (FLAW == past_input)
        x[M * n] = 1;
    if (FLAW == past_output)
        y[M * n] = 1;
}
