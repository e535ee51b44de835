/* How much of a kernel's inner loop runs on the matrix engines, read from its Xe2 machine code. */
#pragma once

#include <stddef.h>

struct inner_loop {
    size_t instructions, dpas;
};

/* Of the loops whose DPAS lie in no smaller loop, the one with the most. Zeros without any. */
struct inner_loop inner_loop_find(const void *code, size_t length);
