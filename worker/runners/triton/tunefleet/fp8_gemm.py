"""The operation `fp8-gemm`: its inputs, its reference and the vendors' libraries for it."""

import importlib
import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from . import fp8
from .adapter import Cell, Unsupported, Workload


class Fp8Weights:
    """A dense layer's [N, K] weight, as a checkpoint has it."""

    def __init__(self, cell: Cell) -> None:
        n, k = cell.problem["N"], cell.problem["K"]
        self._cell = cell
        self.block = cell.problem["block_n"], cell.problem["block_k"]
        blocks = -(-n // self.block[0]), -(-k // self.block[1])
        self.values = cell.weights("b", (n, k), cell.device.fp8, fp8.fill_values)
        self.scales = cell.weights("b_scales", blocks, torch.float32, fp8.fill_scales(k**-0.5))

    def decoded(self) -> Tensor:
        return self._cell.shared(
            "decoded", lambda: fp8.dequantize(self.values, self.scales, *self.block)
        )


class Fp8Gemm(Workload):
    """C[M, N] = (a[M, K] * a_scales) @ (b[N, K] * b_scales).T. A subclass adds `launch`."""

    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        problem = cell.problem
        m, k = cell.batch, problem["K"]
        self.block_n, self.block_k = problem["block_n"], problem["block_k"]
        self.dtype: torch.dtype = getattr(torch, problem["dtype"])
        if cell.device.backend == "cuda" and cell.device.capability < 89:
            raise Unsupported(f"{cell.device.name} has no FP8; it needs compute capability 8.9")
        self.a = cell.input((m, k), cell.device.fp8, fp8.fill_values)
        self.a_scales = cell.input((m, -(-k // self.block_k)), torch.float32, fp8.fill_scales(1.0))
        self._weights = Fp8Weights(cell)
        self.b, self.b_scales = self._weights.values, self._weights.scales

    def reference(self) -> Tensor:
        return fp8.dequantize(self.a, self.a_scales, 1, self.block_k) @ self._weights.decoded().t()

    def vendor(self) -> Callable[[], Tensor]:
        backend = self.cell.device.backend
        if backend not in ("xpu", "cuda"):
            raise Unsupported(f"torch has no block-scaled FP8 matmul on {backend}")
        library = "oneDNN" if backend == "xpu" else "torch's block-scaled matmul (cuBLAS)"
        if self.b.shape[1] % self.block_k:
            raise Unsupported(f"{library} needs K to be a multiple of {self.block_k}")
        try:
            compute = self._onednn() if backend == "xpu" else self._cublas()
            compute()
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, ValueError, AttributeError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise Unsupported(f"{library} refuses this problem: {reason}") from error
        return compute

    def _onednn(self) -> Callable[[], Tensor]:
        try:
            importlib.import_module("vllm_xpu_kernels._xpu_C")
        except ImportError as error:
            raise Unsupported(f"oneDNN is reached through vllm-xpu-kernels: {error}") from error
        # oneDNN's groups must divide N, so for N=576 vLLM repeats the scales at a width of 64.
        n = self.b.shape[0]
        width = math.gcd(n, self.block_n)
        if width % 16:
            raise Unsupported("oneDNN needs N to be a multiple of 16")
        finer = self.b_scales.repeat_interleave(self.block_n // width, dim=0)[: n // width]
        scales, no_bias = finer.t().contiguous(), torch.Tensor()
        gemm = torch.ops._xpu_C.fp8_gemm
        return lambda: gemm(self.a, self.b.t(), self.dtype, self.a_scales, scales, no_bias)

    def _cublas(self) -> Callable[[], Tensor]:
        if (self.block_n, self.block_k) != (128, 128):
            raise Unsupported("torch's block-scaled matmul takes only 128x128 blocks")
        # cuBLAS wants M, and the rows of the weight scales, padded to a multiple of four.
        pad = torch.nn.functional.pad
        rows, blocks_k = self.a_scales.shape
        a = pad(self.a.view(torch.uint8), (0, 0, 0, -rows % 4)).view(self.a.dtype)
        # torch checks the strides even of a single column.
        a_scales = self.a_scales.new_zeros((blocks_k, len(a))).t()
        a_scales[:rows] = self.a_scales
        padded = pad(self.b_scales, (0, -blocks_k % 4)).t()
        b_scales, functional = padded[:blocks_k], torch.nn.functional
        if blocks_k % 4 and hasattr(functional, "scaled_mm"):
            # Since torch has had this call, the older one refuses padded scales.
            kinds = functional.ScalingType
            scales = (a_scales, kinds.BlockWise1x128, padded, kinds.BlockWise128x128)
            multiply = partial(functional.scaled_mm, output_dtype=self.dtype)
            return lambda: multiply(a, self.b.t(), *scales)[:rows]
        multiply = partial(torch._scaled_mm, out_dtype=self.dtype)
        return lambda: multiply(a, self.b.t(), a_scales, b_scales)[:rows]
