"""A cell whose tensors are on the card, and the care that keeps them as they were made."""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from .adapter import Cell, Host, Shared, Workload, storage_address
from .failure import Json
from .kernel_folder import KernelFolder
from .memory import Guarded, fingerprints, guards_broken
from .validation import Reference


class Resident:
    def __init__(self, host: Host, folder: KernelFolder, cell: Cell) -> None:
        self.host = host
        self.cell = cell
        self.folder = folder
        self.workload: Workload = folder.adapter(cell)
        self.references: list[Reference] = []  # made for the first check
        self._outputs: dict[tuple[int, int], Guarded] = {}
        self._inputs = dict(cell.inputs)
        self._attributes = {
            storage_address(value): (name, value)
            for name, value in reversed(vars(self.workload).items())
            if isinstance(value, Tensor) and value.layout == torch.strided
        }
        self._undeclared: dict[int, tuple[Tensor, Tensor]] = {}
        for updated in cell.updated.values():
            updated.remember()
        self.remember_inputs()

    def remember_inputs(self) -> None:
        self._fingerprints = fingerprints(self._inputs.values()) if self._inputs else None

    def guarded(self, position: int, like: Tensor) -> Guarded:
        """All candidates write to the same memory, so that none is favoured by its placement."""
        size = like.untyped_storage().nbytes()
        if (position, size) not in self._outputs:
            row_bytes = like.shape[-1] * like.element_size() if like.ndim else 0
            self._outputs[position, size] = Guarded(size, like.device, row_bytes)
        return self._outputs[position, size]

    def protect(self, argument: Tensor) -> None:
        """Keeps a copy of a kernel's argument that the adapter holds, but the cell did not make.

        It may be an input or scratch, so a change to it is undone but not blamed.
        """
        address = storage_address(argument)
        if address not in self._attributes or address in self._undeclared:
            return
        declared = (memory.address for memory in self._inputs.values())
        if address not in (*declared, *self.cell.updated, *self.cell.rotations):
            whole = argument.new_empty(0, dtype=torch.uint8).set_(argument.untyped_storage())
            self._undeclared[address] = (whole, whole.clone())

    def touched(self) -> dict[int, Tensor]:
        """Copies of the protected arguments that have changed since `reset`, by address."""
        pairs = self._undeclared.items()
        return {at: now.clone() for at, (now, original) in pairs if not torch.equal(now, original)}

    def reset(self, kept: Mapping[int, Tensor] | None = None) -> None:
        """Undoes what launches may rightly do. `kept` is the part of `touched` to go back to."""
        self.rewind()
        self.reset_updated()
        for address, (whole, original) in self._undeclared.items():
            whole.copy_((kept or {}).get(address, original))

    def reset_updated(self) -> None:
        for updated in self.cell.updated.values():
            updated.reset()

    def audit(self) -> Json:
        """Mends what launches have damaged since the last audit, and says what that was.

        Where all is well, it waits for the card once.
        """
        written = [*self._outputs.values(), *(one.memory for one in self.cell.updated.values())]
        flags = [guards_broken(written)] if written else []
        if self._fingerprints is not None:
            flags.append((fingerprints(self._inputs.values()) != self._fingerprints).any(1))
        self.host.device.synchronize()
        found: list[bool] = torch.cat(flags).tolist() if flags else []
        damage: Json = {}
        if written and found.pop(0):
            damage["guards_intact"] = False
            for memory in written:
                memory.mend_guards()
        if any(found):
            name, memory = list(self._inputs.items())[found.index(True)]
            key = "overran_input" if guards_broken([memory]).item() else "changed_input"
            damage[key] = self._attributes.get(memory.address, (name,))[0]
            self._restore_inputs()
        return damage

    def _restore_inputs(self) -> None:
        """Makes them again from the seed, since a spare copy would double their memory."""
        cell = self.cell
        twin = Cell(self.host, cell.problem, cell.batch, cell.seed, Shared())
        self.folder.adapter(twin)
        for name, memory in self._inputs.items():
            memory.words.copy_(twin.inputs[name].words)
        self.remember_inputs()

    def rotate_through(self, action: Callable[[], object]) -> Callable[[int], None]:
        """Turns code that reads the adapter's own tensors into something that can be timed."""
        rotations = [rotation for rotation in self.cell.rotations.values() if rotation.copies > 1]

        def run(turn: int) -> None:
            for rotation in rotations:
                rotation.select(turn)
            action()

        return run

    def rewind(self) -> None:
        """Undoes `rotate_through`, before a launch is recorded or checked."""
        for rotation in self.cell.rotations.values():
            rotation.select(0)


def problem_key(folder: KernelFolder, problem: Json) -> tuple[object, ...]:
    return (folder.path, *sorted(problem.items()))


class Residents:
    """The cells on the card. The least recently used leave when memory runs short."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._cells: OrderedDict[tuple[object, ...], Resident] = OrderedDict()
        self._shared: weakref.WeakValueDictionary[object, Shared] = weakref.WeakValueDictionary()

    def get(self, folder: KernelFolder, problem: Json, batch: int, seed: int) -> Resident:
        inputs = (problem_key(folder, problem), seed)
        key = (inputs, batch)
        if key not in self._cells:
            shared = self._shared.setdefault(inputs, Shared())
            # An unchecked trial may have changed the weights that the new cell will share.
            for sibling in [other for other in self._cells if other[0] == inputs][:1]:
                self._cells[sibling].audit()
            while self._cells and self._host.device.crowded(len(self._cells)):
                self._cells.popitem(last=False)
            cell = Cell(self._host, problem, batch, seed, shared)
            self._cells[key] = Resident(self._host, folder, cell)
        self._cells.move_to_end(key)
        return self._cells[key]

    def clear(self) -> None:
        self._cells.clear()
        self._shared.clear()
