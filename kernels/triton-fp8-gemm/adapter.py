"""tunefleet's own block-FP8 GEMM for small batches. Its source is in the plugin, which runs it."""

import torch
from torch import Tensor
from tunefleet.adapter import Cell, Config
from tunefleet.fp8_gemm import Fp8Gemm
from tunefleet_plugin import environment, small_gemm


class Adapter(Fp8Gemm):
    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        tiles = len(self.b) * -(-cell.batch // small_gemm.LARGEST_TILE)
        self.arrivals = cell.empty((tiles,), torch.int32)
        if not cell.planning:
            self.arrivals.zero_()

    def launch(self, config: Config) -> Tensor:
        operands = (self.a, self.b, self.a_scales, self.b_scales)
        return small_gemm.multiply(*operands, self.dtype, config, lambda _: self.arrivals)

    def source_hash(self) -> str:
        return environment.kernel_hash()
