"""What block-FP8 and int8 layers have in common: their implementations, and being taken over."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.model_executor.kernels import linear
from vllm.platforms import current_platform

from .routes import Gemm, Route
from .table import STOCK, Json, Unusable, canonical

PADS = (4, 16)
# Keys of a choice that are no launch setting.
OWN_KEYS = ("implementation", "pad", "graphs_only")


@dataclass
class Implementation:
    make: Callable[[Json], Gemm]  # from a config, which is empty unless it is `tuned`
    pads: Collection[int] = ()  # the multiples to which padding the batch may pay
    tuned: bool = False
    quantised_input: bool = True
    # The strides that it needs of the input's scales, from their shape. None: any will do.
    scale_strides: Callable[[int, int], tuple[int, int]] | None = None


def fitted(gemm: Gemm, pad: int, strides: Callable[[int, int], tuple[int, int]] | None) -> Gemm:
    """Rows are independent, so those that pad a batch need no values."""

    def run(a: Tensor, weight: Tensor, a_scales: Tensor, *rest: Any) -> Tensor:
        rows, groups = a_scales.shape
        padded = rows + -rows % pad
        wanted = strides(padded, groups) if strides else (groups, 1)
        if padded != rows or (strides and a_scales.stride() != wanted):
            given, a_scales = a_scales, a_scales.new_empty_strided((padded, groups), wanted)
            a_scales[:rows] = given
        if padded == rows:
            return gemm(a, weight, a_scales, *rest)
        longer = a.new_empty((padded, a.shape[1]))
        longer[:rows] = a
        return gemm(longer, weight, a_scales, *rest)[:rows]

    return run if pad > 1 or strides else gemm


def allowed_classes(
    possible: Any, config: Any, scheme: str
) -> Iterator[tuple[type[Any], str | None]]:
    """vLLM's classes for this platform, each with why vLLM would not use it, or None."""
    classes = possible.get(current_platform._enum, [])
    asked = linear._resolve_backend_kernels(classes, "scaled-mm", quantization=scheme)
    for kind in classes:
        usable, reason = linear.is_supported_and_can_implement_kernel(kind, config, None)
        reason = reason.strip().removeprefix(kind.__name__).strip(" .")
        if "DeepGemm" in kind.__name__ and not envs.VLLM_USE_DEEP_GEMM:
            reason = "VLLM_USE_DEEP_GEMM=0 bars it"  # vLLM would blame the card
        yield kind, reason if not usable else None if kind in asked else "--linear-backend bars it"


class Layer:
    """One of a model's linear layers, after loading. It is made under vLLM's current config."""

    problem: Json
    dtype: torch.dtype
    hooked: str  # the method of `kernel` that the plugin stands in for

    def __init__(self, module: Any, kernel: Any) -> None:
        self.module, self.kernel = module, kernel
        self.stock = type(kernel).__name__

    def implementations(self) -> dict[str, Implementation | str]:
        """By name: each one that can use the weights as stock laid them out, or why it cannot."""
        raise NotImplementedError

    def quantise(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def operands(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """The weight, its scales and the bias, as a `Gemm` gets them."""
        raise NotImplementedError

    def attach(self, route: str, quantised: bool) -> None:
        """`quantised` is what `Layer.route` said."""
        raise NotImplementedError

    def detach(self) -> None:
        """Gives the layer back to stock."""
        for name in (self.hooked, "apply_input_quant"):
            vars(self.kernel).pop(name, None)

    def route(
        self, choices: Collection[Json], choose: Callable[[int], Json | None]
    ) -> tuple[Route, bool]:
        """Also says whether the input is quantised ahead of the op.

        It is wherever possible, since vLLM fuses that step with the norm or activation before it.
        """
        known = self.implementations()
        used: dict[str, Implementation] = {}
        for name in {STOCK, *(choice["implementation"] for choice in choices)}:
            found = known.get(name, "this vLLM does not have it")
            if isinstance(found, str):
                raise Unusable(f"{name} cannot be used: {found}")
            used[name] = found
        quantised = all(each.quantised_input for each in used.values())

        def make(choice: Json) -> Gemm:
            found = used[choice["implementation"]]
            gemm = found.make({key: choice[key] for key in choice if key not in OWN_KEYS})
            if choice != {"implementation": STOCK}:
                gemm = fitted(gemm, choice.get("pad", 1), found.scale_strides)
            return self._quantising(gemm) if found.quantised_input and not quantised else gemm

        gemms = {canonical(choice): make(choice) for choice in choices}
        capturing = getattr(torch, current_platform.device_type).is_current_stream_capturing
        stock = make({"implementation": STOCK})
        return Route(self.problem["N"], self.dtype, stock, gemms, choose, capturing), quantised

    def _quantising(self, gemm: Gemm) -> Gemm:
        def run(tokens: Tensor, weight: Tensor, _: Tensor, *rest: Any) -> Tensor:
            a, a_scales = self.quantise(tokens)
            return gemm(a, weight, a_scales, *rest)

        return run
