"""How far outputs are from their reference. docs/measurement.md defines the figures."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .failure import Json, Unsupported

PATCH = 16
# Stands for an error that is not finite, which JSON cannot carry.
HUGE = 1e30
# The outputs of several launches are compared at once, up to this many elements.
STACK_ELEMENTS = 1 << 26
BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

# Puts into the outputs what its argument names, launches once, and returns the outputs.
CheckedLaunch = Callable[[str], Sequence[Tensor]]


def _patch_squares(matrices: Tensor) -> Tensor:
    """The sum of squares in each patch of [launches, rows, columns], which it overwrites."""
    count, rows, columns = matrices.shape
    height = min(rows, PATCH)
    matrices.mul_(matrices)
    if rows % height or columns % PATCH:
        matrices = torch.nn.functional.pad(matrices, (0, -columns % PATCH, 0, -rows % height))
    strips = matrices.reshape(-1, height, matrices.shape[2]).sum(1)
    return strips.reshape(count, -1, PATCH).sum(2)


def _patch_sizes(rows: int, columns: int, device: torch.device) -> Tensor:
    heights, widths = (
        torch.arange(size, 0, -PATCH, device=device).clamp_(max=PATCH) for size in (rows, columns)
    )
    return (heights[:, None] * widths).view(1, -1)


def _exact_type(tensor: Tensor) -> torch.dtype:
    """fp32, unless that cannot hold the tensor's integers."""
    wide = not tensor.is_floating_point() and tensor.element_size() > 2
    return torch.float64 if wide else torch.float32


class Reference:
    """One right output, with the norms that errors are measured against."""

    def __init__(self, values: Tensor) -> None:
        self.shape = values.shape
        self._real = values.is_floating_point()
        columns = values.shape[-1] if values.ndim else 1
        self._values = values.reshape(1, -1, columns).to(_exact_type(values))
        squares = _patch_squares(self._values.clone())
        self._total = float(squares.sum())
        if not 0 < self._total < math.inf:
            raise Unsupported("the reference is all zeros or not finite, so it proves nothing")
        sizes = _patch_sizes(self._values.shape[1], columns, values.device)
        # Patches that are rightly zero, as under expert parallelism, are not typical.
        typical = self._total / float((sizes * (squares > 0)).sum())
        self._scales = torch.maximum(squares, sizes * typical)

    def compare(self, stack: Tensor) -> list[Json]:
        """The figures of each of a stack of outputs."""
        matrices = stack.reshape(len(stack), *self._values.shape[1:])
        squares = _patch_squares(matrices.to(self._values.dtype, copy=True).sub_(self._values))
        norms = torch.stack([squares.sum(1), (squares / self._scales).amax(1)], 1).tolist()
        # Bytes that stand for real numbers are rounded, so they cannot be held to be exact.
        rounded = self._real and not stack.is_floating_point() and stack.element_size() == 1
        kind = "rounded" if rounded else str(stack.dtype).removeprefix("torch.")
        found = []
        for index, (total, worst) in enumerate(norms):
            figures = {"relative_l2": HUGE, "worst_patch": HUGE, "non_finite": 0}
            if math.isfinite(total):
                figures["relative_l2"] = min(math.sqrt(total / self._total), HUGE)
                figures["worst_patch"] = min(math.sqrt(worst), HUGE)
            else:
                figures["non_finite"] = int((~matrices[index].float().isfinite()).sum())
            found.append({"type": kind, **figures})
        return found


class Inspection:
    """The checked launches of one candidate, of any kind.

    Launches run back to back, and their outputs are kept on the device. Most kernels give the same
    bits each time, and then only the first output needs its norms.
    """

    def __init__(self, launch: CheckedLaunch, references: Sequence[Reference]) -> None:
        self._launch = launch
        self._references = references
        self._first: list[tuple[Tensor, Json]] = []  # for each output: its bits and its figures
        self.launches: list[Json] = []
        self.varies = False

    def run(self, befores: Sequence[str]) -> None:
        elements = sum(right.shape.numel() for right in self._references)
        room = max(1, STACK_ELEMENTS // elements)
        for start in range(0, len(befores), room):
            batch = befores[start : start + room]
            found = [self._figures(*pair) for pair in enumerate(self._stacks(batch))]
            for before, *outputs in zip(batch, *found, strict=True):
                self.launches.append({"before": before, "outputs": outputs})

    def report(self) -> Json:
        """The launches, and the worst of their figures."""
        found = [figures for launch in self.launches for figures in launch["outputs"]]
        names = ("relative_l2", "worst_patch", "non_finite")
        worst = {name: max(figures[name] for figures in found) for name in names}
        return {**worst, "launches": self.launches}

    def _stacks(self, befores: Sequence[str]) -> list[Tensor]:
        stacks: list[Tensor] = []
        for index, before in enumerate(befores):
            outputs = self._launch(before)
            if not stacks:
                self._check_shapes(outputs)
                stacks = [output.new_empty((len(befores), *output.shape)) for output in outputs]
            for stack, output in zip(stacks, outputs, strict=True):
                stack[index].copy_(output)
        return stacks

    def _check_shapes(self, outputs: Sequence[Tensor]) -> None:
        if len(outputs) != len(self._references):
            counts = f"{len(outputs)} outputs, but {len(self._references)} references"
            raise Unsupported(f"there are {counts}")
        for output, right in zip(outputs, self._references, strict=True):
            if output.shape != right.shape:
                shapes = f"{tuple(output.shape)}, but its reference {tuple(right.shape)}"
                raise Unsupported(f"an output has the shape {shapes}")

    def _figures(self, position: int, stack: Tensor) -> list[Json]:
        reference, count = self._references[position], len(stack)
        bits = stack.view(count, -1).view(BITS[stack.element_size()])
        if position == len(self._first):
            self._first.append((bits[0], reference.compare(stack[:1])[0]))
            bits = bits[1:]
        first_bits, figures = self._first[position]
        if not len(bits) or not bool((bits != first_bits).any()):
            return [figures] * count
        self.varies = True
        return reference.compare(stack)


def relative_error(values: Tensor, right: Tensor) -> float:
    difference = values - right
    error = math.sqrt(float((difference * difference).sum() / (right * right).sum()))
    return error if math.isfinite(error) else HUGE
