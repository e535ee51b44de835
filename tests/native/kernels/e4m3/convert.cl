TF_KERNEL void convert(__global const uchar *codes, __global const float *values,
                       __global float *singly, __global float *by_eight, __global uchar *encoded) {
    size_t i = get_global_id(0);
    singly[i] = tf_from_e4m3(codes[i]);
    if (i % 8 == 0)
        vstore8(tf_from_e4m3x8(vload8(i / 8, codes)), i / 8, by_eight);
    encoded[i] = tf_to_e4m3(values[i]);
}
