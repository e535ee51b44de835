"""Dense layers in block FP8."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from vllm.config import get_current_vllm_config
from vllm.model_executor.kernels import linear
from vllm.model_executor.kernels.linear.scaled_mm.BlockScaledMMLinearKernel import (
    Fp8BlockScaledMMLinearKernel as BlockKernel,
)
from vllm.model_executor.layers.quantization.utils import fp8_utils

from . import small_gemm, vllm_triton
from .layer import PADS, Implementation, Layer, allowed_classes
from .routes import Gemm
from .table import STOCK, Json

TUNED_TRITON, OWN, W8A16 = "vllm-fp8-gemm", "triton-fp8-gemm", "fp8_gemm_w8a16"


class Hook:
    """Stands in for a kernel's `apply_block_scaled_mm`. torch.compile traces it."""

    def __init__(self, route: str) -> None:
        self.route = route

    def __call__(self, A: Tensor, B: Tensor, As: Tensor, Bs: Tensor) -> Any:
        return torch.ops.tunefleet.gemm(A, B, As, Bs, None, self.route)


def _of_class(
    kernel: Any, pads: tuple[int, ...], scales_of: Callable[..., Tensor]
) -> Implementation:
    # From the class, since a hook may hide the instance's.
    multiply, quantiser = type(kernel).apply_block_scaled_mm, kernel.quant_fp8

    def gemm(a: Tensor, weight: Tensor, a_scales: Tensor, scales: Tensor, _: object) -> Any:
        return multiply(kernel, a, weight, a_scales, scales_of(scales))

    def strides(rows: int, groups: int) -> tuple[int, int]:
        if not quantiser.column_major_scales:
            return groups, 1
        return 1, rows + -rows % 4 if quantiser.tma_aligned_scales else rows

    if not type(kernel).apply_input_quant:
        return Implementation(lambda _: gemm, quantised_input=False)
    return Implementation(lambda _: gemm, pads, scale_strides=strides)


class Fp8Layer(Layer):
    hooked = "apply_block_scaled_mm"

    def __init__(self, module: Any, kernel: Any) -> None:
        super().__init__(module, kernel)
        n, k = kernel.config.weight_shape
        self.dtype = kernel.config.out_dtype
        self._block = list(kernel.weight_group_shape)
        self.problem = {
            "N": n,
            "K": k,
            "block_n": self._block[0],
            "block_k": self._block[1],
            "dtype": str(self.dtype).removeprefix("torch."),
        }

    def operands(self) -> tuple[Tensor, Tensor, None]:
        found = self.kernel._get_layer_params(self.module)
        return found.weight, found.block_scale, None

    def quantise(self, tokens: Tensor) -> Any:
        return self.kernel.quant_fp8(tokens, None, None, use_triton=self.kernel.use_triton)

    def attach(self, route: str, quantised: bool) -> None:
        self.kernel.apply_block_scaled_mm = Hook(route)
        self.kernel.apply_input_quant = quantised

    def _block_scales(self) -> Callable[[Tensor], Tensor] | None:
        """Gives a view with one scale for each block. None if stock has repacked the weights."""
        weight, scales, _ = self.operands()
        n, k, block_n, block_k = (self.problem[key] for key in ("N", "K", "block_n", "block_k"))
        plain = weight.shape == (n, k) and weight.stride(1) == 1 and scales.dtype == torch.float32
        if not plain or scales.shape[1:] != (-(-k // block_k),):
            return None
        if len(scales) == -(-n // block_n):
            return lambda given: given
        # For a ragged N, vLLM repeats each scale so that oneDNN's groups divide N.
        step = block_n * len(scales) // n
        return (lambda given: given[::step]) if step * n == block_n * len(scales) else None

    def implementations(self) -> dict[str, Implementation | str]:
        kernel, scales_of = self.kernel, self._block_scales()
        found: dict[str, Implementation | str] = {
            STOCK: _of_class(kernel, PADS if scales_of else (), lambda given: given)
        }
        if scales_of is None or type(kernel).apply_weights is not BlockKernel.apply_weights:
            return found | {"every other": f"{self.stock} has a layout of its own"}
        possible = linear._POSSIBLE_FP8_BLOCK_KERNELS
        for kind, refusal in allowed_classes(possible, kernel.config, "fp8_block_w8a8"):
            if kind is linear.TritonFp8BlockScaledMMKernel:
                found[TUNED_TRITON] = refusal or self._tuned(self._vllm_triton, scales_of)
            elif kind is not type(kernel):
                found[kind.__name__] = refusal or self._other_class(kind, scales_of)
        found[OWN] = self._own_refusal() or self._tuned(self._own, scales_of)
        if linear.current_platform.is_xpu():
            found[W8A16] = self._w8a16()
        return found

    def _other_class(self, kind: Any, scales_of: Callable[..., Tensor]) -> Implementation | str:
        prepare = kind.process_weights_after_loading
        part_of_stock = type(getattr(self.kernel, "fallback", None)) is kind
        if prepare is not BlockKernel.process_weights_after_loading and not part_of_stock:
            return "it needs the weights in another layout"
        if not kind.apply_input_quant and self.kernel.input_quant_key():
            return "it needs a 16-bit input, which stock's may not be"
        return _of_class(kind(self.kernel.config), PADS[:1], scales_of)

    def _tuned(
        self, prepare: Callable[[Json], Callable[..., Tensor]], scales_of: Callable[..., Tensor]
    ) -> Implementation:
        def make(config: Json) -> Gemm:
            multiply = prepare(config)
            return lambda a, weight, a_scales, scales, _: multiply(
                a, weight, a_scales, scales_of(scales)
            )

        return Implementation(make, tuned=True)

    def _vllm_triton(self, config: Json) -> Callable[..., Tensor]:
        multiply = vllm_triton.block_fp8(fp8_utils.w8a8_triton_block_scaled_mm, config)
        return lambda *operands: multiply(*operands, self._block, self.dtype)

    def _own_refusal(self) -> str | None:
        if self._block != [small_gemm.BLOCK] * 2 or self.problem["K"] % small_gemm.BLOCK:
            return "it needs whole blocks of 128x128"
        if get_current_vllm_config().model_config.enable_sleep_mode:
            return "sleep mode would discard its counters"
        return None

    def _own(self, config: Json) -> Callable[..., Tensor]:
        counters = small_gemm.counters_on(self.operands()[0].device)
        return functools.partial(
            small_gemm.multiply, dtype=self.dtype, config=config, counters=counters.take
        )

    def _w8a16(self) -> Implementation | str:
        if type(self.kernel) is not linear.XPUFp8BlockScaledMMKernel:
            return "oneDNN is disabled"
        if not hasattr(torch.ops._xpu_C, W8A16):
            return "vllm-xpu-kernels does not have it"
        if self._block[0] != self._block[1] or self.problem["N"] % self._block[0]:
            return "it takes blocks to be square, which the scales of a ragged N are not"
        if self.problem["K"] <= self._block[1]:
            return "it would read the scales of a single K block as one for each channel"

        def gemm(tokens: Tensor, weight: Tensor, _: Tensor, scales: Tensor, bias: object) -> Any:
            return torch.ops._xpu_C.fp8_gemm_w8a16(
                tokens.contiguous(), weight.t(), scales.t(), bias
            )

        return Implementation(lambda _: gemm, quantised_input=False)
