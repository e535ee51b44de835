"""Launches the kernel `triton-fp8-gemm`, and keeps its scratch memory."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .small_gemm_kernel import small_fp8_gemm

BLOCK = 128
LARGEST_TILE = 64
STREAMS, TILES = 64, 4096


class Counters:
    """Zeros that count a tile's finished parts. Each launch leaves them at zero again.

    Launches on two streams may overlap, so each stream has a row. All rows are made ahead: memory
    that is taken during a capture belongs to the graphs' pool, where other graphs overwrite it.
    """

    def __init__(self, device: torch.device) -> None:
        self._free = list(torch.zeros((STREAMS, TILES), dtype=torch.int32, device=device))
        self._rows: dict[object, Tensor] = {}
        self._device = device
        self._stream = torch.get_device_module(device).current_stream

    def take(self, count: int) -> Tensor:
        stream = self._stream()
        if stream not in self._rows and self._free:
            self._rows[stream] = self._free.pop()
        if count <= TILES and stream in self._rows:
            return self._rows[stream]
        return torch.zeros(count, dtype=torch.int32, device=self._device)


counters_on = functools.cache(Counters)


def multiply(
    a: Tensor,
    weight: Tensor,
    a_scales: Tensor,
    scales: Tensor,
    dtype: torch.dtype,
    config: dict[str, Any],
    counters: Callable[[int], Tensor],
) -> Tensor:
    """(a[M, K] * a_scales) @ (weight[N, K] * scales).T, for a contiguous `a`."""
    (m, k), n = a.shape, weight.shape[0]
    settings = dict(config)
    least = settings.pop("LEAST_BLOCK_M")
    block_m = 1 if m == 1 else min(max(1 << (m - 1).bit_length(), least), LARGEST_TILE)
    grid = (-(-n // config["BLOCK_N"]), config["SPLIT_K"], -(-m // block_m))
    out = a.new_empty((m, n), dtype=dtype)
    partials = arrivals = None
    if grid[1] > 1:
        # torch's allocator keeps freed memory for its own stream, and for its own graph.
        partials = a.new_empty((grid[1], m, n), dtype=torch.float32)
        arrivals = counters(grid[0] * grid[2])
    small_fp8_gemm[grid](
        *(a, weight, out, a_scales, scales, partials, arrivals),
        *(m, n, k, weight.stride(0), *a_scales.stride(), *scales.stride()),
        BLOCK_M=block_m,
        STAGES=config["num_stages"],
        **settings,
    )
    return out
