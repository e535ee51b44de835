"""Runs recorded launches again, with guarded outputs and a chosen copy of the weights."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor
from triton.runtime import driver

from .adapter import Rotation, storage_address
from .memory import Guarded
from .recording import Launch


def _tensor_of(value: Any) -> Tensor | None:
    """The tensor that an argument points into: itself, or a descriptor's base."""
    if isinstance(value, int):  # most are, and asking torch is slow
        return None
    tensor = value if isinstance(value, Tensor) else getattr(value, "base", None)
    return tensor if isinstance(tensor, Tensor) else None


def _with_tensor(value: Any, tensor: Tensor) -> Any:
    if isinstance(value, Tensor):
        return tensor
    descriptor = copy.copy(value)
    descriptor.base = tensor
    return descriptor


def tensors(launch: Launch) -> list[Tensor]:
    return [found for found in map(_tensor_of, launch.values.values()) if found is not None]


def redirect_outputs(launch: Launch, outputs: Mapping[int, Guarded]) -> None:
    """`outputs` is keyed by the storage address of what each replaces."""
    launch.keywords = {}
    for name, value in launch.values.items():
        tensor = _tensor_of(value)
        if tensor is not None and (guarded := outputs.get(storage_address(tensor))):
            launch.values[name] = _with_tensor(value, guarded.relocated(tensor))


def interpreted(launch: Launch) -> Callable[[int], None]:
    def run(turn: int) -> None:
        launch.binary.kernel.run(grid=launch.grid, warmup=False, **launch.values)

    return run


class DirectLaunch:
    """Calls a loaded binary's launcher with plain addresses, which takes a few microseconds."""

    def __init__(self, launch: Launch, rotations: Mapping[int, Rotation]) -> None:
        self._launch = launch  # keeps the tensors alive
        self._values = list(launch.values.values())
        self._pointers: list[tuple[int, int, Rotation]] = []
        self._descriptors: list[tuple[int, Any, Rotation]] = []
        for index, value in enumerate(launch.values.values()):
            tensor = _tensor_of(value)
            if tensor is None:
                continue
            rotation = rotations.get(storage_address(tensor))
            if tensor is value:
                self._values[index] = tensor.data_ptr()
                if rotation and rotation.copies > 1:
                    self._pointers.append((index, tensor.data_ptr(), rotation))
            elif rotation and rotation.copies > 1:
                # An alias, since `Rotation.select` moves the adapter's own tensor.
                self._descriptors.append((index, _with_tensor(value, tensor[:]), rotation))
        binary = launch.binary
        stream = driver.active.get_current_stream(driver.active.get_current_device())
        # The last three are the launch's metadata and its two hooks.
        self._head = (
            *launch.grid,
            stream,
            binary.function,
            binary.packed_metadata,
            None,
            None,
            None,
        )

    def __call__(self, turn: int) -> None:
        values = self._values
        for index, address, rotation in self._pointers:
            values[index] = address + turn % rotation.copies * rotation.pitch
        for index, descriptor, rotation in self._descriptors:
            base = descriptor.base
            step = turn % rotation.copies * rotation.pitch // base.element_size()
            moved = base.as_strided(base.shape, base.stride(), base.storage_offset() + step)
            values[index] = _with_tensor(descriptor, moved)
        self._launch.binary.run(*self._head, *values)
