"""The choice by batch size. It sits inside a custom op, since vLLM traces a model only once."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from .table import Json, canonical

# (input, weight, input's scales, weight's scales, bias). A 16-bit input has no true scales.
Gemm: TypeAlias = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor | None], Tensor]


class Route:
    """How the layers of one shape run. `gemms` has one for each choice, by its canonical text."""

    def __init__(
        self,
        width: int,
        dtype: torch.dtype,
        stock: Gemm,
        gemms: dict[str, Gemm],
        choose: Callable[[int], Json | None],
        capturing: Callable[[], bool],
    ) -> None:
        self.width, self.dtype = width, dtype
        self._stock, self._gemms, self._choose, self._capturing = stock, gemms, choose, capturing
        self.chosen = functools.cache(self._look_up)

    def _look_up(self, rows: int) -> tuple[Gemm, bool]:
        choice = self._choose(rows)
        if choice is None or canonical(choice) not in self._gemms:
            return self._stock, False
        return self._gemms[canonical(choice)], bool(choice.get("graphs_only"))

    def gemm(self, rows: int) -> Gemm:
        gemm, graphs_only = self.chosen(rows)
        # Outside a graph, launching it from Python costs more than it saves.
        return self._stock if graphs_only and not self._capturing() else gemm


# A compiled graph holds the name, so it must mean the same in each start of a server.
ROUTES: dict[str, Route] = {}


def _run(
    a: Tensor, weight: Tensor, a_scales: Tensor, scales: Tensor, bias: Tensor | None, route: str
) -> Tensor:
    return ROUTES[route].gemm(a.shape[0])(a, weight, a_scales, scales, bias)


def _shape_only(
    a: Tensor, weight: Tensor, a_scales: Tensor, scales: Tensor, bias: Tensor | None, route: str
) -> Tensor:
    return a.new_empty((a.shape[0], ROUTES[route].width), dtype=ROUTES[route].dtype)


# torch.library.custom_op would add tens of microseconds to each call outside a graph.
_library = torch.library.Library("tunefleet", "FRAGMENT")
_library.define("gemm" + torch.library.infer_schema(_run, mutates_args=()))
_library.impl("gemm", _run, "CompositeExplicitAutograd")
torch.library.register_fake("tunefleet::gemm", _shape_only, lib=_library)
