"""A block-FP8 GEMM for small batches, where reading the weight is all that takes time.

It computes the transposed product, so that the weight fills the matrix unit's wide side and the
batch its narrow one. K is split to give every compute unit loads of its own: among programs, and
among the warps of one.
"""

import triton
import triton.language as tl


@triton.jit
def _one_row(  # type: ignore[no-untyped-def]
    a, weight, a_scales, a_scales_k, scales, scales_k, first, last,
    BLOCK_N: tl.constexpr, K_BLOCKS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Plain multiplies, straight from memory. A thread sums 16 products before it scales them."""
    runs = tl.arange(0, K_BLOCKS * 8)
    k = runs[None, :, None] * 16 + tl.arange(0, 16)[None, None, :]
    sums = tl.zeros((BLOCK_N, K_BLOCKS * 8), tl.float32)
    for step in tl.range(first, last, num_stages=STAGES):
        start = step * K_BLOCKS
        values = tl.load(weight[:, None, None] + start * 128 + k, eviction_policy="evict_first")
        blocks = start + runs // 8
        scale = tl.load(a_scales + blocks * a_scales_k) * tl.load(scales + blocks * scales_k)
        products = values.to(tl.float32) * tl.load(a + start * 128 + k).to(tl.float32)
        sums += tl.sum(products, 2) * scale[None, :]
    return tl.sum(sums, 1)[:, None]


@triton.jit
def _blocks_in_turn(  # type: ignore[no-untyped-def]
    a, real, weight, a_scales, a_scales_k, scales, scales_k, first, last,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, K_BLOCKS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    k = tl.arange(0, 128)
    weight, a = weight[:, None] + k[None, :], a[None, :] + k[:, None]
    total = tl.zeros((BLOCK_N, BLOCK_M), tl.float32)
    for step in tl.range(first, last, num_stages=STAGES):
        for offset in tl.static_range(K_BLOCKS):
            block = step * K_BLOCKS + offset
            scale = tl.load(a_scales + block * a_scales_k) * tl.load(scales + block * scales_k)
            values = tl.load(weight + block * 128, eviction_policy="evict_first")
            total += tl.dot(values, tl.load(a + block * 128, real[None, :], 0.0)) * scale[None, :]
    return total


@triton.jit
def _blocks_side_by_side(  # type: ignore[no-untyped-def]
    a, real, weight, a_scales, a_scales_k, scales, scales_k, first, last,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, K_BLOCKS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """A batched product deals the blocks out to the warps, which meet only in the last sum."""
    offsets, k = tl.arange(0, K_BLOCKS), tl.arange(0, 128)
    weight = weight[None, :, None] + offsets[:, None, None] * 128 + k[None, None, :]
    a = a[None, None, :] + offsets[:, None, None] * 128 + k[None, :, None]
    sums = tl.zeros((K_BLOCKS, BLOCK_N, BLOCK_M), tl.float32)
    for step in tl.range(first, last, num_stages=STAGES):
        start = step * K_BLOCKS
        blocks = start + offsets
        scale = tl.load(a_scales[None, :] + blocks[:, None] * a_scales_k)
        scale *= tl.load(scales + blocks * scales_k)[:, None]
        values = tl.load(weight + start * 128)
        tokens = tl.load(a + start * 128, real[None, None, :], 0.0)
        sums += tl.dot(values, tokens) * scale[:, None, :]
    return tl.sum(sums, 0)


# One binary serves every batch size of a tile, and scales in either order.
@triton.jit(do_not_specialize=["M", "a_scales_m", "a_scales_k", "scales_n", "scales_k"])
def small_fp8_gemm(  # type: ignore[no-untyped-def]
    a, weight, out, a_scales, scales, partials, arrivals,
    M, N, K, weight_n, a_scales_m, a_scales_k, scales_n, scales_k,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, K_BLOCKS: tl.constexpr, SPLIT_K: tl.constexpr,
    SPLIT_WARPS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    top, part = tl.program_id(0) * BLOCK_N, tl.program_id(1)
    n = top + tl.arange(0, BLOCK_N)
    m = tl.program_id(2) * BLOCK_M + tl.arange(0, BLOCK_M)
    steps = K // (128 * K_BLOCKS)
    first, last = steps * part // SPLIT_K, steps * (part + 1) // SPLIT_K
    # Rows past the end repeat the last one, which spares the weight's loads a mask.
    weight = weight + top.to(tl.int64) * weight_n + (tl.minimum(n, N - 1) - top) * weight_n
    scales += top // 128 * scales_n
    if BLOCK_M == 1:
        total = _one_row(
            a, weight, a_scales, a_scales_k, scales, scales_k, first, last,
            BLOCK_N, K_BLOCKS, STAGES,
        )  # fmt: skip
    else:
        rows = tl.minimum(m, M - 1)
        tokens, token_scales = a + rows * K, a_scales + rows * a_scales_m
        if SPLIT_WARPS:
            total = _blocks_side_by_side(
                tokens, m < M, weight, token_scales, a_scales_k, scales, scales_k, first, last,
                BLOCK_M, BLOCK_N, K_BLOCKS, STAGES,
            )  # fmt: skip
        else:
            total = _blocks_in_turn(
                tokens, m < M, weight, token_scales, a_scales_k, scales, scales_k, first, last,
                BLOCK_M, BLOCK_N, K_BLOCKS, STAGES,
            )  # fmt: skip

    places = m[None, :] * N + n[:, None]
    inside = (m[None, :] < M) & (n[:, None] < N)
    if SPLIT_K == 1:
        tl.store(out + places, total.to(out.dtype.element_ty), inside)
    else:
        # The last program to arrive adds the parts in their own order, so the bits never vary.
        tl.store(partials + part * M * N + places, total, inside)
        tl.debug_barrier()
        arrived = arrivals + tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)
        if tl.atomic_add(arrived, 1, sem="acq_rel") == SPLIT_K - 1:
            total = tl.zeros((BLOCK_N, BLOCK_M), tl.float32)
            for other in tl.static_range(SPLIT_K):
                place = partials + other * M * N + places
                total += tl.load(place, inside, 0.0, cache_modifier=".cg")
            tl.store(out + places, total.to(out.dtype.element_ty), inside)
            tl.store(arrived, 0)
