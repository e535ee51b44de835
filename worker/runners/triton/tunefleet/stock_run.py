"""A whole layer as a candidate, through vLLM's own class, from 16-bit input to output."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor

from . import nvcc
from .adapter import Stock
from .failure import Failure, Json, Unsupported, describe
from .recording import Launch
from .resident import Resident
from .runs import Run
from .stock import StockVllm
from .validation import Reference


class LayerRun(Run):
    """`build` makes the layer. With `overhead`, the launches of its tuned kernels are left out."""

    def __init__(
        self, resident: Resident, build: Callable[[], Stock], overhead: bool = False
    ) -> None:
        super().__init__(resident)
        self._overhead = overhead
        self.rival = not overhead
        self._launched = False
        resident.rewind()
        with self._refusals():
            self._stock = build()
        self._launches: list[Launch] = []

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        """What vLLM raises is no crash of a kernel, unless it has left the card unusable."""
        try:
            yield
        except Failure:
            raise
        except Exception as error:
            status, fatal = self._resident.host.device.classify(error)
            if fatal or status == "out_of_memory":
                raise
            traceback.print_exc()
            raise Unsupported(f"vLLM cannot run this layer alone: {describe(error)}") from error

    def _without_tuned_kernel(self, turn: int) -> list[Launch]:
        recorder, stock = self._resident.host.recorder, self._stock
        return recorder.record(lambda: stock.run(turn), only=stock.kernels)[1]

    def recipes(self) -> Json:
        """What the pool can build ahead. A library may still compile more when it first runs."""
        recipes: Json = {}
        with self._refusals(), nvcc.collecting(recipes):
            launches = self._without_tuned_kernel(0)
            for launch in () if self._overhead else launches:
                recipes[launch.binary.key] = launch.binary.recipe
        return recipes

    def load(self, folders: Mapping[str, str]) -> None:
        with self._refusals(), nvcc.answering(folders):
            self._launches = self._without_tuned_kernel(0)
        if self._overhead and not self._launches:
            raise Unsupported(f"the flags for Triton give this layer {self._stock.name} instead")
        for launch in () if self._overhead else self._launches:
            if launch.binary.key in folders:
                launch.binary.load(Path(folders[launch.binary.key]))
            launch.binary.build_here()

    def __call__(self, turn: int) -> None:
        if self._overhead:
            self._without_tuned_kernel(turn)
        else:
            self._stock.run(turn)

    @property
    def cold(self) -> bool:
        return not self._launched

    def warm_up(self) -> None:
        self(0)
        self._launched = True

    def checked_launch(self, before: str) -> Sequence[Tensor]:
        self._launched = True
        return [self._stock.run(0)]

    def references(self) -> Sequence[Reference]:
        return [Reference(self._stock.reference())]

    def resources(self) -> Json:
        return {"implementation": self._stock.name, "runs_tuned_kernel": bool(self._launches)}


def baseline_run(
    resident: Resident, vllm: StockVllm, serve_flags: Sequence[str], baseline: str
) -> LayerRun:
    """The baseline "stock", or "overhead": what the server runs around the kernel that we tune.

    That is vLLM's Triton class without the launches of that kernel: quantising the input and, for
    experts, sorting, the activation and the sum. Its output means nothing.
    """
    overhead = baseline == "overhead"
    return LayerRun(
        resident, lambda: resident.workload.stock(vllm.layers(serve_flags, overhead)), overhead
    )
