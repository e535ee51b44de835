"""A cell whose inputs are on the card, and the things that can be run on it."""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from torch import Tensor

from . import replay, validation
from .adapter import Cell, Config, Host, Outputs, Shared, Workload, storage_address
from .failure import Json, Unsupported
from .kernel_folder import KernelFolder
from .recording import Binary
from .validation import GuardedOutput, Reference


def as_list(outputs: Outputs) -> list[Tensor]:
    found = [outputs] if isinstance(outputs, Tensor) else list(outputs or ())
    if not found or not all(isinstance(output, Tensor) for output in found):
        raise Unsupported("an adapter's launch() and reference() must return the output tensors")
    return found


class Resident:
    def __init__(self, host: Host, folder: KernelFolder, cell: Cell) -> None:
        self.host = host
        self.cell = cell
        self.workload: Workload = folder.adapter(cell)
        self._folder = folder
        self._guarded: dict[tuple[int, int], GuardedOutput] = {}

    def guarded(self, position: int, like: Tensor) -> GuardedOutput:
        """All candidates write to the same memory, so that none is favoured by its placement."""
        key = (position, like.untyped_storage().nbytes())
        if key not in self._guarded:
            self._guarded[key] = GuardedOutput(like)
        return self._guarded[key]

    @cached_property
    def references(self) -> list[Reference]:
        if not self._folder.reference_is_default:
            return [Reference(right) for right in as_list(self.workload.reference())]
        config = self._folder.default or self.workload.default()
        if config is None:
            raise Unsupported('"reference": "default" needs a "default" config in kernel.json')
        default = ConfigRun(self, config, {})
        for binary in default.binaries:
            binary.build_here()
        default.bind()
        outputs = self.workload.compared(default.run_poisoned())
        return [Reference(output.clone()) for output in outputs]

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


class ConfigRun:
    """The launches of one config."""

    def __init__(self, resident: Resident, config: Config, options: Json) -> None:
        self._resident = resident
        self._config = config
        made, self._launches = resident.host.recorder.record(
            lambda: resident.workload.launch(dict(config)), options
        )
        self.binaries: list[Binary] = [launch.binary for launch in self._launches]
        guarded: dict[int, GuardedOutput] = {}
        self._outputs = []
        for output in as_list(made):
            address = storage_address(output)
            if address not in guarded:
                guarded[address] = resident.guarded(len(guarded), output)
            self._outputs.append(guarded[address].relocated(output))
        for launch in self._launches:
            replay.redirect_outputs(launch, guarded)
        self._guarded = list(guarded.values())
        self._steps: Sequence[Callable[[int], None]] = ()

    @property
    def cold(self) -> bool:
        """Whether the next launch may include one-off work of the driver."""
        return not all(binary.launched for binary in self.binaries)

    def load(self, folders: Mapping[str, str]) -> None:
        for binary in self.binaries:
            if binary.key not in folders:
                raise Unsupported(
                    "the launch needs a binary that was not planned; its constants, strides and "
                    "alignment must depend only on the cell and the config"
                )
            binary.load(Path(folders[binary.key]))
        self.bind()

    def bind(self) -> None:
        if self._resident.host.device.interpreted:
            self._steps = [replay.interpreted(launch) for launch in self._launches]
        else:
            rotations = self._resident.cell.rotations
            self._steps = [replay.DirectLaunch(launch, rotations) for launch in self._launches]

    def __call__(self, turn: int) -> None:
        for step in self._steps:
            step(turn)

    def warm_up(self) -> None:
        self(0)
        for binary in self.binaries:
            binary.launched = True

    def run_poisoned(self) -> list[Tensor]:
        for guarded in self._guarded:
            guarded.poison()
        self.warm_up()
        return self._outputs

    def check(self) -> Json:
        references, workload = self._resident.references, self._resident.workload
        outputs = self.run_poisoned()
        figures = validation.compare(workload.compared(outputs), references)
        layer = workload.layer_error(outputs, lambda index: self._steps[index](0))
        if layer is not None:
            figures["layer_l2"] = layer
        return {**figures, "guards_intact": all(guarded.intact() for guarded in self._guarded)}

    def eager(self) -> Callable[[int], None]:
        """The adapter's own launch, through Triton's JIT, which finds the loaded binaries."""
        return self._resident.rotate_through(lambda: self._resident.workload.launch(self._config))

    def resources(self) -> Json:
        device = self._resident.host.device
        if device.interpreted:
            return {}
        kernels = [binary.kernel for binary in self.binaries]
        # On XPU these describe the build that the driver kept, after any rebuild for spills.
        return {
            "registers": max(kernel.n_regs for kernel in kernels),
            "spill_bytes": max(kernel.n_spills for kernel in kernels) * device.spill_unit,
            "local_bytes": max(kernel.metadata.shared for kernel in kernels),
        }


class VendorRun:
    """The vendor's library on the same inputs. It allocates its own output, so has no guards."""

    def __init__(self, resident: Resident) -> None:
        self._resident = resident
        self._compute = resident.workload.vendor()
        self._run = resident.rotate_through(self._compute)
        self.cold = True

    def __call__(self, turn: int) -> None:
        self._run(turn)

    def warm_up(self) -> None:
        self._compute()
        self.cold = False

    def check(self) -> Json:
        self.cold = False
        outputs = self._resident.workload.compared(as_list(self._compute()))
        return {**validation.compare(outputs, self._resident.references), "guards_intact": True}

    def eager(self) -> Callable[[int], None]:
        return self._run

    def resources(self) -> Json:
        return {}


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
            while self._cells and self._host.device.crowded(len(self._cells)):
                self._cells.popitem(last=False)
            cell = Cell(self._host, problem, batch, seed, shared)
            self._cells[key] = Resident(self._host, folder, cell)
        self._cells.move_to_end(key)
        return self._cells[key]

    def clear(self) -> None:
        self._cells.clear()
        self._shared.clear()
