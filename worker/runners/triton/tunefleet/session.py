"""The measuring process: survey, plan, measure and selftest on one card."""

import contextlib
import gc
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

# torch comes before Triton: Intel's backend must find the SYCL runtime that torch has loaded.
from .devices import open_device  # isort: skip

from . import probes, recipe
from .adapter import Cell, Config, Host, Shared, Workload
from .failure import Failure, Json, Unsupported, describe
from .kernel_folder import KernelFolder
from .measurement import Measurement, Seconds
from .policy import policy_of
from .protocol import Operations
from .race import Race, RaceRun, survey_races
from .recording import Launch, Recorder, digest, launch_identity
from .resident import Resident, Residents
from .runs import as_list
from .source import SourceTree
from .stock import StockVllm
from .stock_run import LayerRun, baseline_run
from .vllm_source import Platform, Vllm, find_package

PLANNED_CELLS = 4096


class Session:
    def __init__(self, request: Json, send: Callable[[Json], None]) -> None:
        self._send = send
        self._vllm_path: str | None = request.get("vllm")
        self._vllm: Vllm | None = None
        self._engine: str | None = request.get("engine")
        self._cache = Path(request["cache"])
        self._device = device = open_device(request["device"])
        self._driver_name: str = request["device"]["name"]
        recipe.skip_compiler_hash()
        probes.require_triton(device)
        self._toolchain = device.toolchain()
        if request.get("driver_compiler"):
            self._toolchain["driver_compiler"] = request["driver_compiler"]
        model = {"model": device.pci_id or device.name}
        ocloc = probes.ocloc_version(device)
        recorder = Recorder({**self._toolchain, **model, **ocloc}, device.interpreted)
        self._host = Host(device, recorder, self._open_vllm)
        self._stopwatch = probes.choose_stopwatch(device, recorder)
        # Finals are built as the server builds them, whatever exploring uses.
        self._options: dict[bool, Json] = {False: {}, True: {}}
        if ocloc and probes.runs_native_code(device, recorder):
            self._toolchain |= ocloc
            self._options[False] = probes.NATIVE_CODE
        self._folders: dict[str, KernelFolder] = {}
        self._residents = Residents(self._host)
        self._planned = lru_cache(PLANNED_CELLS)(self._plan_cell)
        # What has been imported stays for good; scanning it would pause a timing.
        gc.freeze()
        self._warming = threading.Thread(target=self._warm_up, daemon=True)
        self._warming.start()

    def operations(self) -> Operations:
        return {
            "survey": self._survey,
            "plan": self._plan,
            "measure": self._measure,
            "selftest": self._selftest,
        }

    def _warm_up(self) -> None:
        """Runs while the first binaries compile. What fails here fails again where it matters."""
        if not self._device.interpreted:
            with contextlib.suppress(Exception):
                probes.warm_up(self._device)

    def _open_vllm(self) -> Vllm:
        if self._vllm is None:
            device = self._device
            platform = Platform(device.backend, self._server_name(), device.capability)
            self._vllm = Vllm(self._vllm_path, platform, device.architecture)
        return self._vllm

    @cached_property
    def _stock(self) -> StockVllm:
        return StockVllm(self._open_vllm(), self._device, self._engine, self._cache)

    @cached_property
    def _memory_gbps(self) -> float | None:
        return probes.memory_speed(self._device, self._stopwatch)

    def _server_name(self) -> str:
        """What vLLM calls this card. On ROCm it has a table by PCI id."""
        if self._device.backend != "rocm":
            return self._device.name
        tree = SourceTree(find_package(self._vllm_path).parent, {"vllm"})
        table = getattr(tree.load("vllm.platforms.rocm").module, "_ROCM_DEVICE_ID_NAME_MAP", {})
        return str(table.get("0x" + self._device.pci_id.rpartition(":")[2], self._device.name))

    def _folder(self, request: Json) -> KernelFolder:
        path = request["kernel"]
        if path not in self._folders:
            self._folders[path] = KernelFolder(path, self._device.backend)
        return self._folders[path]

    @contextlib.contextmanager
    def _adapter_errors(self, folder: KernelFolder) -> Iterator[None]:
        """Says where in an adapter, or in the vLLM that it reads, planning went wrong."""
        try:
            yield
        except Failure:
            raise
        except Exception as error:
            homes = [folder.path, *([self._vllm.package] if self._vllm else [])]
            frames = traceback.extract_tb(error.__traceback__)
            own = [at for at in frames if any(map(Path(at.filename).is_relative_to, homes))]
            place = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
            if self._vllm and own and not Path(own[-1].filename).is_relative_to(folder.path):
                raise self._vllm.unknown(f"fails{place} with {describe(error)}") from error
            raise Unsupported(f"{folder.name} fails{place} with {describe(error)}") from error

    def _plan_cell(
        self, folder: KernelFolder, problem: tuple[tuple[str, object], ...], batch: int
    ) -> Workload:
        return folder.adapter(Cell(self._host, dict(problem), batch, None, Shared()))

    def _workload(self, folder: KernelFolder, cell: Json) -> Workload:
        return self._planned(folder, tuple(cell["problem"].items()), cell["batch"])

    def _launches(self, workload: Workload, config: Config, options: Json) -> list[Launch]:
        outputs, launches = self._host.recorder.record(
            lambda: workload.launch(dict(config)), options
        )
        as_list(outputs)
        if not launches:
            raise Unsupported("the adapter's launch() launches no Triton kernel")
        return launches

    def _survey(self, request: Json) -> Json:
        folder = self._folder(request)
        answer: Json = {
            "toolchain": self._toolchain,
            "timing": self._stopwatch.method,
            "simulated": self._device.interpreted,
        }
        space = folder.found_space | self._device.accepted_values(folder.parameters)
        if space:
            answer["space"] = space
        config = {**folder.any_config(), **{name: values[0] for name, values in space.items()}}
        with self._adapter_errors(folder):
            workloads = [self._workload(folder, cell) for cell in request["cells"]]
            if workloads and isinstance(workloads[0], Race):
                return answer | self._survey_races(workloads, request.get("serve_flags", ()))
            answer["plans"] = [self._describe(workload, config) for workload in workloads]
            for plan in answer["plans"] if folder.found_space else ():
                plan.setdefault("default", folder.default)
            source_hash = workloads[0].source_hash() if workloads else None
        if source_hash:
            answer["source_hash"] = source_hash
            if self._vllm:
                notes = {"vllm_version": self._vllm.version}
                if type(workloads[0]).stock is not Workload.stock:
                    notes |= self._stock.notes(request.get("serve_flags", ()))
                for plan in answer["plans"]:
                    plan["notes"] = plan.get("notes", {}) | notes
            if self._vllm and self._server_name() != self._driver_name:
                answer["device_name"] = self._server_name()
        return answer

    def _survey_races(self, races: Sequence[Any], serve_flags: Sequence[str]) -> Json:
        """A choice holds only against the stock that it beat, so that is part of its source."""
        self._warming.join()
        plans = survey_races(races, self._stock, serve_flags)
        notes = {"vllm_version": self._open_vllm().version, **self._stock.notes(serve_flags)}
        for plan in plans:
            plan["notes"] |= notes
        return {"plans": plans, "source_hash": digest([races[0].source_hash(), notes])}

    def _describe(self, workload: Workload, config: Config) -> Json:
        binaries = [launch.binary for launch in self._launches(workload, config, {})]
        plan = {
            "specialisation": digest([binary.specialisation for binary in binaries])[:16],
            "binaries": len({binary.key for binary in binaries}),
            "default": workload.default(),
            "notes": workload.notes(),
        }
        # A broken file among vLLM's is a reason to tune, not to stop.
        with contextlib.suppress(ValueError, LookupError, AttributeError):
            plan["shipped"] = workload.shipped()
        return {name: value for name, value in plan.items() if value}

    def _plan(self, request: Json) -> Json:
        folder = self._folder(request)
        options = self._options[bool(request.get("final"))]
        trials, recipes = [], {}
        for trial in request["trials"]:
            planned: Json = {"status": "ok"}
            try:
                if trial.get("baseline") or issubclass(folder.adapter, Race):
                    needed = self._plan_layer(request, trial)
                else:
                    with self._adapter_errors(folder):
                        workload = self._workload(folder, trial)
                        workload.admit(trial["config"])
                        launches = self._launches(workload, trial["config"], options)
                        needed = {launch.binary.key: launch.binary.recipe for launch in launches}
                        planned["launch"] = launch_identity(launches, trial["config"])
            except Failure as failure:
                if failure.answer().get("fatal"):
                    raise
                trials.append(failure.answer())
                continue
            trials.append(planned | {"binaries": list(needed)})
            recipes.update(needed)
        return {"trials": trials, "recipes": recipes}

    def _resident(self, request: Json, cell: Json) -> Resident:
        seed = request.get("seed", 0)
        return self._residents.get(self._folder(request), cell["problem"], cell["batch"], seed)

    def _layer_run(self, request: Json, resident: Resident, trial: Json) -> LayerRun | None:
        flags = request.get("serve_flags", ())
        if trial.get("baseline"):
            return baseline_run(resident, self._stock, flags, trial["baseline"])
        if isinstance(resident.workload, Race) and trial.get("config"):
            return RaceRun(resident, self._stock, flags, trial["config"])
        return None

    def _plan_layer(self, request: Json, trial: Json) -> Json:
        """Only running the layer shows what it compiles."""
        self._warming.join()
        with self._device_errors():
            run = self._layer_run(request, self._resident(request, trial), trial)
            return run.recipes() if run else {}

    def _measure(self, request: Json) -> Json:
        self._warming.join()
        self._host.policy = policy_of(request)
        seconds = Seconds()
        try:
            answers = self._measure_once(request, seconds)
            again = any(answer["status"] == "out_of_memory" for answer in answers)
        except Failure as failure:
            if failure.status != "out_of_memory":
                raise
            again = True
        if again:
            self._residents.clear()
            gc.collect()
            self._device.release_memory()
            answers = self._measure_once(request, seconds)
        checks = [answer["check"] for answer in answers if "check" in answer]
        if any(not check["guards_intact"] or "overran_input" in check for check in checks):
            # A kernel that writes astray may have hit the references too.
            self._residents.clear()
        answer: Json = {"seconds": seconds, "candidates": answers}
        with self._device_errors():
            answer["memory_gbps"] = self._memory_gbps
        return answer

    def _measure_once(self, request: Json, seconds: Seconds) -> list[Json]:
        final = bool(request.get("final"))
        with self._device_errors():
            with seconds.spent_on("inputs"):
                resident = self._resident(request, request)
                self._device.synchronize()
            layer_run = partial(self._layer_run, request, resident)
            measurement = Measurement(
                resident, self._stopwatch, self._options[final], seconds, self._send, layer_run
            )
            try:
                return measurement.run(request["candidates"], final)
            finally:
                resident.rewind()

    def _selftest(self, request: Json) -> Json:
        with self._device_errors():
            probes.selftest(self._device)
        return {}

    @contextlib.contextmanager
    def _device_errors(self) -> Iterator[None]:
        try:
            yield
        except Failure:
            raise
        except Exception as error:
            status, fatal = self._device.classify(error)
            if status == "crash":
                traceback.print_exc()
            raise Failure(status, describe(error), fatal=fatal) from error
