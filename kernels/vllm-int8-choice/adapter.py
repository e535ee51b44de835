"""The race between the implementations of a dense int8 layer."""

from typing import Any

from torch import Tensor
from tunefleet.adapter import Cell
from tunefleet.int8 import Int8Weights
from tunefleet.race import Race


class Adapter(Race):
    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self._weights = weights = Int8Weights(cell)
        self.tensors = {"weight": weights.values, "weight_scale": weights.scales}

    def stored(self, layers: Any) -> Any:
        return layers.channel_format("int")

    def reference(self) -> Tensor:
        return self.tokens.float() @ self._weights.decoded().t()
