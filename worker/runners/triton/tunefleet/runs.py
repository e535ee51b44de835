"""The things that can be checked and timed on a resident cell."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from torch import Tensor

from . import replay
from .adapter import Config, Outputs, storage_address
from .failure import Json, Unsupported
from .memory import FILLS, Guarded
from .recording import Binary
from .resident import Resident
from .validation import Reference


def as_list(outputs: Outputs) -> list[Tensor]:
    found = [outputs] if isinstance(outputs, Tensor) else list(outputs or ())
    if not found or not all(isinstance(output, Tensor) for output in found):
        raise Unsupported("an adapter's launch() and reference() must return the output tensors")
    return found


def references_of(resident: Resident) -> list[Reference]:
    """The cell's right outputs. The first call needs a resident that has just been audited."""
    if not resident.references:
        resident.reset()
        if resident.folder.reference == "default":
            rights = [output.clone() for output in _default_outputs(resident)]
            # What the default has damaged counts against it in its own trial.
            resident.audit()
        else:
            rights = as_list(resident.workload.reference())
            # A reference that is a view of a tensor updated in place must not change with it.
            updated = resident.cell.updated
            rights = [one.clone() if storage_address(one) in updated else one for one in rights]
            resident.remember_inputs()
        resident.references = [Reference(right) for right in rights]
    return resident.references


def _default_outputs(resident: Resident) -> Sequence[Tensor]:
    config = resident.folder.default or resident.workload.default()
    if config is None:
        raise Unsupported('"reference": "default" needs a "default" config in kernel.json')
    default = ConfigRun(resident, config, {})
    for binary in default.binaries:
        binary.build_here()
    default.bind()
    return default.checked_launch("nan")


class Run:
    """A candidate. Calling it launches once, on the copy of the weights that `turn` names."""

    rival = True  # it does the whole work, so the others' bursts may follow its own
    may_refuse_capture = True  # and is then timed by events

    def __init__(self, resident: Resident) -> None:
        self._resident = resident

    def __call__(self, turn: int) -> None:
        raise NotImplementedError

    @property
    def cold(self) -> bool:
        """Whether the next launch may include one-off work of the driver."""
        raise NotImplementedError

    def warm_up(self) -> None:
        raise NotImplementedError

    def checked_launch(self, before: str) -> Sequence[Tensor]:
        """Launches on the first copy of the weights, and gives what is to be compared.

        `before` is one of FILLS, or "timed" to leave the outputs as they are.
        """
        raise NotImplementedError

    def references(self) -> Sequence[Reference]:
        return references_of(self._resident)

    def further_figures(self) -> Json:
        """Checks beside the outputs' own, right after a checked launch."""
        return {}

    def conflicts(self) -> int:
        """How many output elements two programs write differently, where that can be watched."""
        return 0

    def eager(self) -> Callable[[int], None]:
        """The launch as a server without graphs makes it."""
        return self

    def resources(self) -> Json:
        return {}


class ConfigRun(Run):
    """The launches of one config."""

    may_refuse_capture = False

    def __init__(self, resident: Resident, config: Config, options: Json) -> None:
        super().__init__(resident)
        self._config = config
        made, self._launches = resident.host.recorder.record(
            lambda: resident.workload.launch(dict(config)), options
        )
        self.binaries: list[Binary] = [launch.binary for launch in self._launches]
        outputs, updated = as_list(made), resident.cell.updated
        if updated.keys() - map(storage_address, outputs):
            raise Unsupported("launch() must return each in_place() tensor, or a view of it")
        guarded: dict[int, Guarded] = {}
        self._outputs = []
        for output in outputs:
            address = storage_address(output)
            if address not in guarded and address not in updated:
                guarded[address] = resident.guarded(len(guarded), output)
            self._outputs.append(
                output if address in updated else guarded[address].relocated(output)
            )
        for launch in self._launches:
            replay.redirect_outputs(launch, guarded)
            for argument in replay.tensors(launch):
                resident.protect(argument)
        self._guarded = list(guarded.values())
        self._steps: Sequence[Callable[[int], None]] = ()

    @property
    def cold(self) -> bool:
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
        if self._resident.workload.zeroes_outputs:
            for output in self._outputs:
                output.zero_()
        for step in self._steps:
            step(turn)

    def warm_up(self) -> None:
        self(0)
        for binary in self.binaries:
            binary.launched = True

    def checked_launch(self, before: str) -> Sequence[Tensor]:
        self._resident.reset_updated()
        for guarded in self._guarded if before in FILLS else ():
            guarded.body.fill_(FILLS[before])
        self.warm_up()
        return self._resident.workload.compared(self._outputs)

    def further_figures(self) -> Json:
        workload = self._resident.workload
        layer = workload.layer_error(self._outputs, lambda index: self._steps[index](0))
        return {} if layer is None else {"layer_l2": layer}

    def conflicts(self) -> int:
        updated = [one.memory for one in self._resident.cell.updated.values()]
        places = [
            range(one.address, one.address + len(one.body)) for one in self._guarded + updated
        ]
        return self._resident.host.device.count_conflicts(self._steps, places)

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
            "registers": max(kernel.n_regs or device.usual_registers for kernel in kernels),
            "spill_bytes": max(kernel.n_spills for kernel in kernels) * device.spill_unit,
            "local_bytes": max(kernel.metadata.shared for kernel in kernels),
        }


class VendorRun(Run):
    """Any function of the adapter's tensors. It allocates its outputs, so none can be filled."""

    def __init__(self, resident: Resident, compute: Callable[[], Outputs]) -> None:
        super().__init__(resident)
        self._compute = compute
        self._run = resident.rotate_through(compute)
        self._launched = False

    def __call__(self, turn: int) -> None:
        self._run(turn)

    @property
    def cold(self) -> bool:
        return not self._launched

    def warm_up(self) -> None:
        self._compute()
        self._launched = True

    def checked_launch(self, before: str) -> Sequence[Tensor]:
        self._resident.reset_updated()
        self._launched = True
        return self._resident.workload.compared(as_list(self._compute()))
