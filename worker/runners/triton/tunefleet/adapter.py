"""What an adapter is given, and what it provides (docs/triton-kernels.md)."""

import math
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor

from .devices import Device
from .failure import Json, Unsupported
from .memory import Guarded, InPlace
from .policy import Policy, policy_of
from .recording import Recorder
from .vllm_source import Vllm

__all__ = ["Cell", "Config", "Fill", "Outputs", "Stock", "Unsupported", "Workload", "normal"]

Config = dict[str, Any]
Fill = Callable[[Tensor], object]
Outputs: TypeAlias = Tensor | Sequence[Tensor]
Value = TypeVar("Value")

ALIGNMENT = 512


def normal(deviation: float = 1.0) -> Fill:
    return lambda tensor: tensor.normal_(0.0, deviation)


def storage_address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class Placeholder(Tensor):
    """A tensor with no memory, for planning. It names the real device, since launchers ask."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    claimed_device: torch.device

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return self.claimed_device

    def new_empty(self, size: Any, dtype: Any = None, **_: Any) -> Tensor:  # type: ignore[override]
        # torch's own goes through Python code that takes seconds to import.
        return _placeholder(size, dtype or self.dtype, self.claimed_device)


def _placeholder(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    tensor = Tensor._make_subclass(Placeholder, torch.empty(shape, dtype=dtype, device="meta"))
    tensor.claimed_device = device
    return tensor


@dataclass
class Rotation:
    """Copies of a tensor that lie `pitch` bytes apart. Successive launches take them in turn."""

    tensor: Tensor
    copies: int
    pitch: int

    def select(self, turn: int) -> None:
        """Points `tensor` itself at a copy, for launches that are not recorded."""
        offset = turn % self.copies * self.pitch // self.tensor.element_size()
        self.tensor.as_strided_(self.tensor.shape, self.tensor.stride(), offset)


class Shared(dict[str, Any]):
    """What the cells of one problem have in common. It lives as long as one of them does."""


@dataclass
class Host:
    device: Device
    recorder: Recorder
    vllm: Callable[[], Vllm]
    policy: Policy = field(default_factory=lambda: policy_of({}))


@dataclass
class Stock:
    """The whole layer as vLLM runs it without tunefleet, from 16-bit input to output."""

    name: str  # of vLLM's class
    run: Callable[[int], Tensor]  # on the copy of the weights that the argument names
    reference: Callable[[], Tensor]
    kernels: Collection[str]  # the Triton kernels that the adapter tunes


class Cell:
    """One problem at one batch size. While `planning`, its tensors have a shape but no contents."""

    def __init__(
        self, host: Host, problem: Json, batch: int, seed: int | None, shared: Shared
    ) -> None:
        self.problem = problem
        self.batch = batch
        self.planning = seed is None
        self.seed = seed or 0
        self.device = host.device
        self.rotations: dict[int, Rotation] = {}  # by storage address
        self.inputs: dict[str, Guarded] = {}  # what no launch may change, by name
        self.updated: dict[int, InPlace] = {}  # by storage address
        self._host = host
        self._shared = shared
        self._inputs = self._variants = 0
        self._largest: Rotation | None = None
        self._least_turns = 1

    @property
    def vllm(self) -> Vllm:
        return self._host.vllm()

    @property
    def turns(self) -> int:
        """How many launches pass before the same weights are read again."""
        return max(self._least_turns, self._largest.copies if self._largest else 1)

    def copies_needed(self, size: int) -> int:
        """How many different `size` bytes it takes to outsize the cache."""
        return self._host.policy.copies(size, self.device.cache_bytes)

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        if self.planning:
            return _placeholder(shape, dtype, self.device.torch)
        return torch.empty(shape, dtype=dtype, device=self.device.torch)

    def input(self, shape: Sequence[int], dtype: torch.dtype, fill: Fill | None = None) -> Tensor:
        """A tensor of this cell alone, filled in place with torch's generator seeded."""
        if self.planning:
            return self.empty(shape, dtype)
        self._inputs += 1
        memory = Guarded(math.prod(shape) * dtype.itemsize, self.device.torch)
        self.inputs[f"number {self._inputs}"] = memory
        return self._filled(memory.tensor(shape, dtype), f"{self.batch}/{self._inputs}", fill)

    def in_place(
        self, shape: Sequence[int], dtype: torch.dtype, fill: Fill | None = None, cold: bool = False
    ) -> Tensor:
        """An input that the kernel updates. `launch` returns it among the outputs.

        Each checked launch finds it as the adapter's constructor left it. With `cold`, timed
        launches find it outside the cache.
        """
        if self.planning:
            return self.empty(shape, dtype)
        self._inputs += 1
        size = math.prod(shape) * dtype.itemsize
        memory, copies = self._copies(shape, dtype, self.copies_needed(size) if cold else 1)
        self._filled(copies[0], f"{self.batch}/{self._inputs}", fill)
        copies[1:] = copies[0]
        self.updated[memory.address] = InPlace(memory, size)
        return self._rotate(self._rotation(copies))

    def weights(
        self, name: str, shape: Sequence[int], dtype: torch.dtype, fill: Fill | None = None
    ) -> Tensor:
        """A tensor that every batch size shares, and that timed launches find outside the cache."""
        if self.planning:
            return self.empty(shape, dtype)

        def make() -> tuple[Guarded, Rotation]:
            count = self.copies_needed(math.prod(shape) * dtype.itemsize)
            memory, copies = self._copies(shape, dtype, count)
            self._filled(copies[0], name, fill)
            copies[1:] = copies[0]
            return memory, self._rotation(copies)

        self.inputs[name], rotation = self.shared(f"weights {name}", make)
        return self._rotate(rotation)

    def rotating(self, variants: Tensor) -> Tensor:
        """`variants[0]` on the device. Timed launches take each of `variants` in turn."""
        if self.planning:
            return self.empty(variants.shape[1:], variants.dtype)
        memory, copies = self._copies(variants.shape[1:], variants.dtype, len(variants))
        copies.copy_(variants)
        self._variants += 1
        self.inputs[f"rotating {self._variants}"] = memory
        rotation = self.rotations[storage_address(copies)] = self._rotation(copies)
        self._least_turns = max(self._least_turns, rotation.copies)
        return rotation.tensor

    def addresses(self, views: Sequence[Tensor]) -> Tensor:
        """A table of where these views of one `weights` tensor lie. It rotates as they do."""
        if self.planning:
            return self.empty((len(views),), torch.uint64)
        weights = self.rotations[storage_address(views[0])]
        moves = torch.arange(weights.copies)[:, None] * weights.pitch
        tables = torch.tensor([view.data_ptr() for view in views]) + moves
        # It is none of the `inputs`, since those are restored from a cell with other addresses.
        _, copies = self._copies((len(views),), torch.int64, weights.copies)
        return self._rotate(self._rotation(copies.copy_(tables).view(torch.uint64)))

    def shared(self, name: str, make: Callable[[], Value]) -> Value:
        """`make()`, called once for all batch sizes of this problem."""
        if name not in self._shared:
            self._shared[name] = make()
        value: Value = self._shared[name]
        return value

    def stock_linears(
        self, layers: Any, stored: Json, dtype: torch.dtype, tensors: dict[str, Tensor]
    ) -> list[Any]:
        """Enough copies of vLLM's linear layer with these tensors to outsize the cache."""
        count = self.copies_needed(tensors["weight"].nbytes)
        return self.shared(
            f"stock {id(layers)}",
            lambda: [layers.linear(stored, dtype, tensors) for _ in range(count)],
        )

    def launch_keywords(self, action: Callable[[], object]) -> Json:
        """The keyword arguments of the first launch that `action` would make."""
        return self._host.recorder.record(action)[1][0].keywords

    def _copies(
        self, shape: Sequence[int], dtype: torch.dtype, count: int
    ) -> tuple[Guarded, Tensor]:
        size = math.prod(shape)
        pitch = -(-size * dtype.itemsize // ALIGNMENT) * ALIGNMENT // dtype.itemsize
        memory = Guarded(count * pitch * dtype.itemsize, self.device.torch)
        memory.pad(count, size * dtype.itemsize)
        return memory, memory.tensor((count, pitch), dtype)[:, :size].unflatten(1, tuple(shape))

    def _rotate(self, rotation: Rotation) -> Tensor:
        self.rotations[storage_address(rotation.tensor)] = rotation
        if self._largest is None or rotation.pitch > self._largest.pitch:
            self._largest = rotation
        return rotation.tensor

    @staticmethod
    def _rotation(copies: Tensor) -> Rotation:
        first = copies[0]
        # A dimension of one may have any stride, and Triton specialises on strides.
        dense = torch.empty(first.shape, device="meta").stride()
        pitch = copies.untyped_storage().nbytes() // len(copies)
        return Rotation(first.as_strided(first.shape, dense), len(copies), pitch)

    def _filled(self, tensor: Tensor, name: str, fill: Fill | None) -> Tensor:
        self.device.seed(zlib.crc32(f"{self.seed}/{name}".encode()))
        (fill or normal())(tensor)
        return tensor


class Workload:
    """A kernel on one cell. An adapter's file defines a subclass named `Adapter`."""

    # Whether the outputs are set to zero before each launch, which counts towards its time.
    zeroes_outputs = False

    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    def launch(self, config: Config) -> Outputs:
        """Allocates the outputs, launches Triton kernels that fill them, and returns them."""
        raise Unsupported("the adapter defines no launch()")

    def admit(self, config: Config) -> None:
        """Raises Unsupported for a config that no constraint of the manifest can rule out."""

    def reference(self) -> Outputs:
        """The right outputs, in fp32."""
        raise Unsupported(
            'the adapter defines no reference(); add one, or set "reference": "default"'
        )

    def compared(self, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """The part of the outputs that the kernel must write, which `reference` gives."""
        return outputs

    def layer_error(self, outputs: Sequence[Tensor], rerun: Callable[[int], None]) -> float | None:
        """The relative error of all launches chained. `rerun(n)` repeats the nth launch."""
        return None

    def vendor(self) -> Callable[[], Outputs]:
        """A function that computes the same outputs with the vendor's library."""
        raise Unsupported("this kernel has no vendor baseline")

    def stock(self, layers: Any) -> Stock:
        """The layer that holds this kernel, built by `layers` (engine/vllm/inspector)."""
        raise Unsupported("vLLM has no layer with this kernel")

    def default(self) -> Config | None:
        """The config to beat, where the manifest gives none."""
        return None

    def shipped(self) -> Config | None:
        """The entry that the server would load without tuning."""
        return None

    def notes(self) -> Json | None:
        """What the export must know (docs/runners.md)."""
        return None

    def source_hash(self) -> str | None:
        """Identifies the kernel's source, where that lies outside its folder."""
        return None
