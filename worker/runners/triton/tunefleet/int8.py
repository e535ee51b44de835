"""Random int8 tensors with a scale for each row."""

from collections.abc import Callable

import torch
from torch import Tensor

from .adapter import Cell

# That of integers spread evenly from -127 to 127.
DEVIATION = 73.6


def fill_values(tensor: Tensor) -> None:
    tensor.random_(-127, 128)


def fill_scales(deviation: float) -> Callable[[Tensor], object]:
    """Scales that give the values about that deviation. They differ, so a wrong one shows."""
    return lambda tensor: tensor.uniform_(0.4 * deviation / DEVIATION, 1.6 * deviation / DEVIATION)


class Int8Weights:
    """A dense layer's [N, K] weight, as a checkpoint has it."""

    def __init__(self, cell: Cell) -> None:
        n, k = cell.problem["N"], cell.problem["K"]
        self._cell = cell
        self.dtype: torch.dtype = getattr(torch, cell.problem["dtype"])
        self.values = cell.weights("b", (n, k), torch.int8, fill_values)
        self.scales = cell.weights("b_scales", (n, 1), torch.float32, fill_scales(k**-0.5))

    def decoded(self) -> Tensor:
        return self._cell.shared("decoded", lambda: self.values * self.scales)
