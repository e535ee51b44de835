"""Records the kernel launches that some code makes, instead of running them.

Each launch still passes through Triton's own argument binding. Only the compiler at the end of it
is replaced, so a binary is specialised exactly as it would be in the server.
"""

import hashlib
import inspect
import json
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

from triton.runtime import driver
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from . import recipe
from .failure import Failure, Json

Result = TypeVar("Result")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


class Binary:
    """What Triton's JIT holds in place of a compiled kernel. Once loaded it launches as one."""

    def __init__(self, source: Any, target: Any, options: Json, environment: Json) -> None:
        self._source = source
        self._target = target
        self._options = options
        self._toolchain = digest(environment)
        self.specialisation: str = source.hash()
        # Hosts of one environment may have Triton, and so its device library, in different places.
        libraries = [Path(path).name for _, path in options.get("extern_libs") or ()]
        settings = {**options, "extern_libs": libraries}
        self.key = digest([self.specialisation, settings, target, environment])
        self.constants = {source.fn.arg_names[path[0]] for path in source.constants if not path[1:]}
        self.kernel: Any = None
        self.launched = False
        self._failure: Failure | None = None

    @cached_property
    def recipe(self) -> Json:
        return recipe.make_recipe(self._source, self._target, self._options, self._toolchain)

    def load(self, folder: Path) -> None:
        if self._failure is not None:
            raise self._failure.with_traceback(None)
        if self.kernel is not None:
            return
        kernel = recipe.load(self._source, self.key, folder)
        try:
            kernel._init_handles()
        except OutOfResources as error:
            self._failure = Failure("out_of_resources", str(error))
            raise self._failure from None
        self.kernel = kernel
        self.run, self.function = kernel.run, kernel.function
        self.packed_metadata, self.launch_metadata = kernel.packed_metadata, kernel.launch_metadata

    def build_here(self) -> None:
        """For the few binaries that no trial names, and so the pool does not build."""
        if self.kernel is None:
            with tempfile.TemporaryDirectory(prefix="tunefleet-") as folder:
                recipe.build(self.recipe, Path(folder))
                self.load(Path(folder))


class InterpretedBinary(Binary):
    """The interpreter compiles nothing; a binary is just a kernel with its constants."""

    def __init__(self, function: Any, values: Json, options: Json, environment: Json) -> None:
        source, constant = _source_and_constants(function.fn)
        kinds = [
            str(value) if name in constant else str(getattr(value, "dtype", type(value)))
            for name, value in values.items()
        ]
        self.specialisation = digest([source, kinds])
        self.key = digest([self.specialisation, options, environment])
        self.constants = constant
        self.kernel = function
        self.launched = True
        self.recipe = {"interpreted": True}

    def load(self, folder: Path) -> None:
        if not (folder / "interpreted").is_file():
            raise Failure("compile_error", f"{folder} holds no binary", corrupt=True)


@cache
def _source_and_constants(function: Callable[..., Any]) -> tuple[str, set[str]]:
    hints = function.__annotations__
    return inspect.getsource(function), {name for name in hints if "constexpr" in str(hints[name])}


@cache
def _defaults(function: Callable[..., Any]) -> Json:
    return {name: found.default for name, found in inspect.signature(function).parameters.items()}


@dataclass
class Launch:
    binary: Binary
    grid: tuple[int, int, int]
    values: Json  # every parameter of the kernel, in order
    keywords: Json  # as the caller gave them, with options such as num_warps

    def describe(self) -> list[Any]:
        """All that it does beside running its binary's code, of which the constants are part."""
        passed = (value for name, value in self.values.items() if name not in self.binary.constants)
        return [self.grid, *(getattr(value, "shape", value) for value in passed)]


def launch_identity(launches: list[Launch], config: Json) -> str:
    """A parameter that reaches no kernel by its name may have shaped the tensors, so it counts."""
    unseen = {
        name: value
        for name, value in config.items()
        if all(launch.keywords.get(name) != value for launch in launches)
    }
    return digest([unseen, [launch.describe() for launch in launches]])


class Recorder:
    """`environment` is whatever, beyond the launch itself, decides the machine code."""

    def __init__(self, environment: Json, interpreted: bool) -> None:
        self._environment = environment
        self._interpreted = interpreted
        self._kernel_class: Any = JITFunction
        if interpreted:
            from triton.runtime.interpreter import InterpretedFunction

            self._kernel_class = InterpretedFunction
        self._run = self._kernel_class.run

    def record(
        self,
        action: Callable[[], Result],
        options: Json | None = None,
        only: Collection[str] | None = None,
    ) -> tuple[Result, list[Launch]]:
        """Runs `action`. `options` are added to each launch that it makes.

        With `only`, kernels of other names really run.
        """
        launches: list[Launch] = []

        def note(kernel: Any, *arguments: Any, grid: Any, warmup: bool, **keywords: Any) -> Any:
            if only is not None and kernel.fn.__name__ not in only:
                return self._run(kernel, *arguments, grid=grid, warmup=warmup, **keywords)
            launches.append(self._launch(kernel, grid, arguments, {**keywords, **(options or {})}))
            return None

        outer, self._kernel_class.run = self._kernel_class.run, note
        try:
            return action(), launches
        finally:
            self._kernel_class.run = outer

    def _launch(self, kernel: Any, grid: Any, arguments: tuple[Any, ...], keywords: Json) -> Launch:
        values = dict(_defaults(kernel.fn))
        values.update(zip(kernel.arg_names, arguments, strict=False))
        values.update((name, keywords[name]) for name in keywords.keys() & values.keys())
        binary: Binary
        if self._interpreted:
            missing = [name for name, value in values.items() if value is inspect.Parameter.empty]
            if missing:
                raise TypeError(f"{kernel.fn.__name__} is not given its argument {missing[0]!r}")
            options = {name: keywords[name] for name in keywords.keys() - values.keys()}
            binary = InterpretedBinary(kernel, values, options, self._environment)
        else:
            if getattr(kernel, "compile", None) != self._describe:
                # Triton sets `compile` when it first binds a kernel to a device.
                kernel.device_caches[driver.active.get_current_device()]
                kernel.compile = self._describe
            binary = self._run(kernel, *arguments, grid=None, warmup=True, **keywords)
        x, y, z = (*(grid(values) if callable(grid) else grid), 1, 1)[:3]
        return Launch(binary, (x, y, z), values, keywords)

    def _describe(self, source: Any, target: Any, options: Json, **_: Any) -> Binary:
        return Binary(source, target, dict(options), self._environment)
