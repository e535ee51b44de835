"""vLLM's int8 GEMM, which has four fixed tiles and reads no file. The plugin gives it a config."""

from torch import Tensor
from tunefleet.adapter import Cell, Config, Workload
from tunefleet.int8 import Int8Weights, fill_scales, fill_values
from tunefleet.vllm_source import hash_of
from tunefleet_plugin import vllm_triton

MODULE = "vllm.model_executor.layers.quantization.compressed_tensors.triton_scaled_mm"
LAUNCHER, KERNEL = "triton_scaled_mm", "scaled_mm_kernel"


class Adapter(Workload):
    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self._weights = weights = Int8Weights(cell)
        self.a = cell.input((cell.batch, cell.problem["K"]), weights.values.dtype, fill_values)
        self.a_scales = cell.input((cell.batch, 1), weights.scales.dtype, fill_scales(1.0))
        self._source = cell.vllm.module(MODULE)
        self._launcher = cell.vllm.function(self._source, LAUNCHER)

    def _operands(self) -> tuple[object, ...]:
        weights = self._weights
        return self.a, weights.values.t(), self.a_scales, weights.scales, weights.dtype

    def launch(self, config: Config) -> Tensor:
        output: Tensor = vllm_triton.int8(self._source.module, config)(*self._operands())
        return output

    def reference(self) -> Tensor:
        return (self.a * self.a_scales) @ self._weights.decoded().t()

    def default(self) -> Config:
        keywords = self.cell.launch_keywords(lambda: self._launcher(*self._operands()))
        return {name: keywords[name] for name in vllm_triton.TILES}

    def source_hash(self) -> str:
        return hash_of(self._source, (KERNEL, LAUNCHER))
