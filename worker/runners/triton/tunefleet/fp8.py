"""Random FP8 tensors with block scales, and a decoder that owes nothing to torch's or Triton's."""

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

# Real checkpoints scale each block to the largest code, which leaves about this spread.
DEVIATION = 50.0
CHUNK = 1 << 26


def fill_values(tensor: Tensor) -> None:
    limit = torch.finfo(tensor.dtype).max
    for part in tensor.view(-1).split(CHUNK):
        values = torch.empty(part.shape, device=part.device).normal_(0.0, DEVIATION)
        part.copy_(values.clamp_(-limit, limit))


def fill_scales(deviation: float) -> Callable[[Tensor], object]:
    """Scales that give the values about that deviation. They differ, so a wrong one shows."""
    return lambda tensor: tensor.uniform_(0.4 * deviation / DEVIATION, 1.6 * deviation / DEVIATION)


def e4m3_value(code: int, fnuz: bool) -> float:
    """`fnuz` is AMD's variant, with a bias of 8 and its one NaN in place of negative zero."""
    if code == 0x80 if fnuz else code & 0x7F == 0x7F:
        return math.nan
    exponent, mantissa = code >> 3 & 0xF, code & 7
    significand = mantissa / 8 + (1 if exponent else 0)
    magnitude = math.ldexp(significand, max(exponent, 1) - (8 if fnuz else 7))
    return -magnitude if code & 0x80 else magnitude


@cache
def _table(dtype: torch.dtype, device: torch.device) -> Tensor:
    values = [e4m3_value(code, dtype == torch.float8_e4m3fnuz) for code in range(256)]
    table = torch.tensor(values, dtype=torch.float32)
    return table.to(device)


def decode(codes: Tensor) -> Tensor:
    indices = codes.view(torch.uint8).reshape(-1).int()
    return _table(codes.dtype, codes.device).index_select(0, indices).view(codes.shape)


def spread(scales: Tensor, shape: torch.Size, rows: int, columns: int) -> Tensor:
    """One scale for each element of a matrix whose blocks are `rows` by `columns`."""
    down, across = scales.shape
    each = scales[:, None, :, None].expand(down, rows, across, columns)
    return each.reshape(down * rows, across * columns)[: shape[0], : shape[1]]


def dequantize(codes: Tensor, scales: Tensor, rows: int, columns: int) -> Tensor:
    return decode(codes).mul_(spread(scales, codes.shape, rows, columns))
