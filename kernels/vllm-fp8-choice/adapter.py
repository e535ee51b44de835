"""The race between the implementations of a dense block-FP8 layer."""

from typing import Any

from torch import Tensor
from tunefleet.adapter import Cell
from tunefleet.fp8_gemm import Fp8Weights
from tunefleet.race import Race


class Adapter(Race):
    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self._weights = weights = Fp8Weights(cell)
        self.tensors = {"weight": weights.values, "weight_scale_inv": weights.scales}

    def stored(self, layers: Any) -> Any:
        return layers.fp8_format(self._weights.block)

    def reference(self) -> Tensor:
        return self.tokens.float() @ self._weights.decoded().t()
