"""vLLM's W8A8 block-FP8 GEMM, launched by vLLM's own wrapper."""

from typing import Any

from torch import Tensor
from tunefleet import fp8
from tunefleet.adapter import Cell, Config, Stock
from tunefleet.fp8_gemm import Fp8Gemm
from tunefleet.vllm_source import hash_of, nearest_entry

MODULE = "vllm.model_executor.layers.quantization.utils.fp8_utils"
LOADER = "get_w8a8_block_fp8_configs"
# Both were renamed in October 2025.
WRAPPERS = ("w8a8_triton_block_scaled_mm", "w8a8_block_fp8_matmul")
KERNELS = ("_w8a8_triton_block_scaled_mm", "_w8a8_block_fp8_matmul")
SETTINGS = (
    "BLOCK_SIZE_M",
    "BLOCK_SIZE_N",
    "BLOCK_SIZE_K",
    "GROUP_SIZE_M",
    "num_warps",
    "num_stages",
)


class Adapter(Fp8Gemm):
    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self._source = cell.vllm.module(MODULE)
        self._wrapper = cell.vllm.function(self._source, *WRAPPERS)
        self._loader = cell.vllm.function(self._source, LOADER)

    def _multiply(self, file: dict[int, Config] | None) -> Tensor:
        """Calls the wrapper as if its loader had found `file`."""
        setattr(self._source.module, LOADER, lambda *_, **__: file)
        try:
            output: Tensor = self.cell.vllm.call(
                self._wrapper,
                A=self.a,
                B=self.b,
                As=self.a_scales,
                Bs=self.b_scales,
                block_size=[self.block_n, self.block_k],
                output_dtype=self.dtype,
            )
        finally:
            setattr(self._source.module, LOADER, self._loader)
        return output

    def launch(self, config: Config) -> Tensor:
        return self._multiply({self.cell.batch: config})

    def stock(self, layers: Any) -> Stock:
        stored = layers.fp8_format((self.block_n, self.block_k))
        tensors = {"weight": self.b, "weight_scale_inv": self.b_scales}
        copies = self.cell.stock_linears(layers, stored, self.dtype, tensors)
        tokens = fp8.dequantize(self.a, self.a_scales, 1, self.block_k).to(self.dtype)
        return Stock(
            copies[0].name, lambda turn: copies[turn % len(copies)](tokens), self.reference, KERNELS
        )

    def default(self) -> Config:
        keywords = self.cell.launch_keywords(lambda: self._multiply(None))
        return {name: keywords[name] for name in SETTINGS if name in keywords}

    def shipped(self) -> Config | None:
        n, k = self.b.shape
        file = self.cell.vllm.call(
            self._loader, N=n, K=k, block_n=self.block_n, block_k=self.block_k
        )
        entry: Config | None = nearest_entry(file, self.cell.batch)
        return entry

    def source_hash(self) -> str:
        return hash_of(self._source, KERNELS + WRAPPERS)
