"""Poisoned outputs between guard bands, and their distance from the reference."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .failure import Json, Unsupported

PATCH = 16
POISON = 0xFF  # NaN in every floating-point type
GUARD = 0xA5
FRONT_GUARD_BYTES = 1 << 16
# A tile that ignores the last row overshoots by its own height; that must not reach other tensors.
GUARDED_ROWS = 256
MAX_GUARD_BYTES = 1 << 24
# Stands for an error that is not finite, which JSON cannot carry.
HUGE = 1e30


class GuardedOutput:
    """Memory that takes the place of an output's own."""

    def __init__(self, like: Tensor) -> None:
        self.size = like.untyped_storage().nbytes()
        row = like.shape[-1] * like.element_size() if like.ndim else 0
        behind = min(max(GUARDED_ROWS * row, FRONT_GUARD_BYTES), MAX_GUARD_BYTES)
        total = FRONT_GUARD_BYTES + self.size + behind
        self._bytes = torch.empty(-(-total // 16) * 16, dtype=torch.uint8, device=like.device)
        self._guards = (
            self._bytes[:FRONT_GUARD_BYTES],
            self._bytes[FRONT_GUARD_BYTES + self.size :],
        )

    def relocated(self, tensor: Tensor) -> Tensor:
        """The same view of this memory as `tensor` is of the output's."""
        offset = FRONT_GUARD_BYTES // tensor.element_size() + int(tensor.storage_offset())
        return self._bytes.view(tensor.dtype).as_strided(tensor.shape, tensor.stride(), offset)

    def poison(self) -> None:
        self._bytes[FRONT_GUARD_BYTES : FRONT_GUARD_BYTES + self.size].fill_(POISON)
        for guard in self._guards:
            guard.fill_(GUARD)

    def intact(self) -> bool:
        return not bool((torch.cat(self._guards) != GUARD).any())


def _as_matrix(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1] if tensor.ndim else 1)


def _patch_squares(matrix: Tensor) -> Tensor:
    """The sum of squares in each patch. Overwrites `matrix`."""
    rows, columns = matrix.shape
    height = min(rows, PATCH)
    matrix.mul_(matrix)
    if rows % height or columns % PATCH:
        matrix = torch.nn.functional.pad(matrix, (0, -columns % PATCH, 0, -rows % height))
    strips = matrix.reshape(-1, height, matrix.shape[1]).sum(1)
    return strips.reshape(len(strips), -1, PATCH).sum(2)


class Reference:
    """One right output, with the norms that errors are measured against."""

    def __init__(self, values: Tensor) -> None:
        self._shape = values.shape
        self._values = _as_matrix(values).float()
        squares = _patch_squares(self._values.clone())
        self._total = float(squares.sum())
        if not 0 < self._total < math.inf:
            raise Unsupported("the reference is all zeros or not finite, so it proves nothing")
        # Rows that are rightly zero, as under expert parallelism, are not typical.
        self._scales = squares.clamp(min=self._total / float((squares > 0).sum()))

    def compare(self, output: Tensor) -> Json:
        if output.shape != self._shape:
            shapes = f"{tuple(output.shape)}, but its reference {tuple(self._shape)}"
            raise Unsupported(f"an output has the shape {shapes}")
        matrix = _as_matrix(output)
        squares = _patch_squares(matrix.to(torch.float32, copy=True).sub_(self._values))
        total, worst = torch.stack([squares.sum(), (squares / self._scales).max()]).tolist()
        if math.isfinite(total):
            return {
                "relative_l2": math.sqrt(total / self._total),
                "worst_patch": min(math.sqrt(worst), HUGE),
                "non_finite": 0,
            }
        non_finite = int((~matrix.float().isfinite()).sum())
        return {"relative_l2": HUGE, "worst_patch": HUGE, "non_finite": non_finite}


def compare(outputs: Sequence[Tensor], references: Sequence[Reference]) -> Json:
    """The `check` figures of the protocol: the worst over the outputs."""
    if len(outputs) != len(references):
        raise Unsupported(f"there are {len(outputs)} outputs, but {len(references)} references")
    found = [right.compare(output) for output, right in zip(outputs, references, strict=True)]
    return {
        "relative_l2": max(figures["relative_l2"] for figures in found),
        "worst_patch": max(figures["worst_patch"] for figures in found),
        "non_finite": sum(figures["non_finite"] for figures in found),
    }


def relative_error(values: Tensor, right: Tensor) -> float:
    difference = values - right
    error = math.sqrt(float((difference * difference).sum() / (right * right).sum()))
    return error if math.isfinite(error) else HUGE
