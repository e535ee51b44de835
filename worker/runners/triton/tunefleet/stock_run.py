"""Stock as a candidate: a whole layer through vLLM's own class, from 16-bit input to output."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor

from . import nvcc
from .failure import Failure, Json, Unsupported, describe
from .recording import Launch
from .resident import Resident
from .runs import Run
from .stock import StockVllm
from .validation import Reference


class StockRun(Run):
    """The baseline "overhead" is instead what the server runs around the kernel that we tune.

    That is vLLM's Triton class with the launches of that kernel left out: quantising the input and,
    for experts, sorting, the activation and the sum. Its output means nothing.
    """

    def __init__(
        self, resident: Resident, vllm: StockVllm, serve_flags: Sequence[str], baseline: str
    ) -> None:
        super().__init__(resident)
        self._overhead = baseline == "overhead"
        self.rival = not self._overhead
        self._launched = False
        resident.rewind()
        with self._refusals():
            layers = vllm.layers(serve_flags, triton=self._overhead)
            self._stock = resident.workload.stock(layers)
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
