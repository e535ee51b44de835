"""A kernel whose configs are whole implementations of a layer, run by the plugin's own code."""

import importlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .adapter import Cell, Config, Stock, Workload
from .failure import Json, Unsupported, describe
from .memory import FILLS
from .recording import digest
from .resident import Resident
from .runs import references_of
from .stock import StockVllm
from .stock_run import LayerRun
from .validation import Reference

STOCK = {"implementation": "stock"}
# The pool compiles these ahead.
TRITON_KERNELS = ("small_fp8_gemm", "_w8a8_triton_block_scaled_mm", "scaled_mm_kernel")


def _plugin(module: str) -> Any:
    """Most of its modules import vLLM, which must wait until stock's environment is set up."""
    return importlib.import_module(f"tunefleet_plugin.{module}")


class Race(Workload):
    """From 16-bit tokens to the output. A subclass gives the checkpoint and the reference."""

    tensors: dict[str, Tensor]

    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self.dtype: torch.dtype = getattr(torch, cell.problem["dtype"])
        self.tokens = cell.input((cell.batch, cell.problem["K"]), self.dtype)

    def stored(self, layers: Any) -> Any:
        """The checkpoint's quantization_config."""
        raise NotImplementedError

    def source_hash(self) -> str:
        return str(_plugin("environment").code_hash("*.py"))

    def field(self, layers: Any) -> tuple[Json, dict[str, Any]]:
        """The notes that all batch sizes share, and the implementations that may run, by name."""
        one = torch.ones((), device=self.cell.device.torch)
        blank = {name: one.expand(each.shape) for name, each in self.tensors.items()}
        built = layers.linear(self.stored(layers), self.dtype, blank)
        with built.configured():
            layer = _plugin("serving").layer_of(built.module)
            known = (
                layer.implementations() if layer else {"every other": "stock has its own layout"}
            )
        dropped = {name: found for name, found in known.items() if isinstance(found, str)}
        notes = {"stock_kernel": built.name, "environment": _plugin("environment").describe()}
        return notes | {"dropped": dropped}, {
            name: known[name] for name in known if name not in dropped
        }

    def candidates(self, implementations: dict[str, Any]) -> list[Config]:
        """Those that are `tuned` get their kernel's winning config from the coordinator."""
        found: list[Config] = []
        for name, each in implementations.items():
            pads = [{"pad": pad} for pad in each.pads if self.cell.batch % pad]
            plain = {"tuned": True} if each.tuned else {}
            found += [{"implementation": name, **more} for more in (plain, *pads)]
        return [config for config in found if config != STOCK]

    def contender(self, layers: Any, config: Config) -> Stock:
        copies = self.cell.stock_linears(layers, self.stored(layers), self.dtype, self.tensors)
        if config == STOCK:

            def run_stock(turn: int) -> Any:
                return copies[turn % len(copies)].apply(self.tokens)

            return Stock(copies[0].name, run_stock, self.reference, TRITON_KERNELS)
        # It is timed inside and outside graphs alike.
        choice = {key: value for key, value in config.items() if key != "graphs_only"}
        name = digest([self.cell.problem, choice])
        with copies[0].configured():
            hooked = [_plugin("serving").layer_of(copy.module) for copy in copies]
            _plugin("routes").ROUTES[name], quantised = hooked[0].route([choice], lambda _: choice)

        def run(turn: int) -> Any:
            layer = hooked[turn % len(copies)]
            layer.attach(name, quantised)
            try:
                return copies[turn % len(copies)].apply(self.tokens)
            finally:
                layer.detach()

        return Stock(config["implementation"], run, self.reference, TRITON_KERNELS)


def survey_races(races: Sequence[Race], vllm: StockVllm, serve_flags: Sequence[str]) -> list[Json]:
    """The cells' plans. Where stock cannot be built, their finals fail and say why."""
    fields: dict[str, tuple[Json, dict[str, Any]]] = {}
    plans = []
    for race in races:
        problem = digest(race.cell.problem)
        if problem not in fields:
            try:
                fields[problem] = race.field(vllm.layers(serve_flags, False))
            except Exception as error:
                reason = str(error) if isinstance(error, Unsupported) else describe(error)
                fields[problem] = {"dropped": {"every implementation": reason}}, {}
        notes, implementations = fields[problem]
        notes = notes | {"candidates": race.candidates(implementations)}
        plans.append({"specialisation": "", "binaries": 1, "notes": notes})
    return plans


class RaceRun(LayerRun):
    def __init__(
        self, resident: Resident, vllm: StockVllm, serve_flags: Sequence[str], config: Config
    ) -> None:
        assert isinstance(resident.workload, Race)
        self._race = race = resident.workload
        super().__init__(resident, lambda: race.contender(vllm.layers(serve_flags, False), config))
        # What stock can do, a server does. Anything else must fit into its graphs.
        self.may_refuse_capture = config == STOCK

    def checked_launch(self, before: str) -> Sequence[Tensor]:
        if before in FILLS:
            # The allocator hands this memory out again as the output.
            shape = (len(self._race.tokens), self._race.cell.problem["N"])
            self._race.tokens.new_empty(shape).view(torch.uint8).fill_(FILLS[before])
        return super().checked_launch(before)

    def references(self) -> Sequence[Reference]:
        return references_of(self._resident)
