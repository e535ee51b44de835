"""Dense layers in int8, with a scale for each channel and each token."""

from typing import Any

import torch
from torch import Tensor
from vllm import _custom_ops as ops
from vllm.model_executor.kernels import linear
from vllm.model_executor.layers.quantization.compressed_tensors import triton_scaled_mm

from . import vllm_triton
from .layer import PADS, Implementation, Layer, allowed_classes
from .routes import Gemm
from .table import STOCK, Json

TUNED_TRITON, INT_MM = "vllm-int8-gemm", "torch._int_mm"
CUTLASS, TRITON = linear.CutlassInt8ScaledMMLinearKernel, linear.TritonInt8ScaledMMLinearKernel


def _quantise(tokens: Tensor) -> Any:
    return ops.scaled_int8_quant(tokens.contiguous(), None, None, symmetric=True)[:2]


class Hook:
    """Stands in for a kernel's `apply_weights`. torch.compile traces it."""

    def __init__(self, route: str) -> None:
        self.route = route

    def __call__(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Any:
        a, a_scales = _quantise(x.reshape(-1, x.shape[-1]))
        weight, scales = layer.weight, layer.weight_scale
        output = torch.ops.tunefleet.gemm(a, weight, a_scales, scales, bias, self.route)
        return output.view(*x.shape[:-1], weight.shape[1])


def takes(kernel: Any) -> bool:
    """Both classes keep the weight as a [K, N] view."""
    if type(kernel) not in (CUTLASS, TRITON):
        return False
    config = kernel.config
    return bool(config.is_channelwise and config.input_symmetric) and not (
        config.is_static_input_scheme
    )


class Int8Layer(Layer):
    hooked = "apply_weights"

    def __init__(self, module: Any, kernel: Any) -> None:
        super().__init__(module, kernel)
        k, n = module.weight.shape
        self.dtype = module.params_dtype
        self.problem = {"N": n, "K": k, "dtype": str(self.dtype).removeprefix("torch.")}

    def operands(self) -> tuple[Tensor, Tensor, Tensor | None]:
        return self.module.weight, self.module.weight_scale, self.module.bias

    def quantise(self, tokens: Tensor) -> Any:
        return _quantise(tokens)

    def attach(self, route: str, quantised: bool) -> None:
        self.kernel.apply_weights = Hook(route)

    def implementations(self) -> dict[str, Implementation | str]:
        cutlass = type(self.kernel) is CUTLASS
        stock = self._typed(ops.cutlass_scaled_mm if cutlass else triton_scaled_mm.triton_scaled_mm)
        classes = allowed_classes(linear._POSSIBLE_INT8_KERNELS, self.kernel.config, "int8_w8a8")
        return {
            STOCK: Implementation(lambda _: stock, PADS),
            TUNED_TRITON: dict(classes).get(TRITON) or Implementation(self._tuned, tuned=True),
            INT_MM: Implementation(lambda _: self._int_mm, PADS[1:]),
        }

    def _typed(self, multiply: Any) -> Gemm:
        return lambda a, weight, a_scales, scales, bias: multiply(
            a, weight, a_scales, scales, self.dtype, bias
        )

    def _tuned(self, config: Json) -> Gemm:
        return self._typed(vllm_triton.int8(triton_scaled_mm, config))

    def _int_mm(
        self, a: Tensor, weight: Tensor, a_scales: Tensor, scales: Tensor, bias: Tensor | None
    ) -> Tensor:
        output = (torch._int_mm(a, weight) * a_scales).mul_(scales.view(1, -1))
        return (output if bias is None else output.add_(bias)).to(self.dtype)
