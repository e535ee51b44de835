"""A process of the compile pool. It never imports torch, and never opens a device."""

import contextlib
import fcntl
import importlib
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import nvcc
from .failure import Failure, Json
from .ocloc import Ocloc
from .protocol import Operations

LAUNCHERS = {
    "cuda": ("nvidia", "CudaLauncher"),
    "hip": ("amd", "HIPLauncher"),
    "xpu": ("intel", "XPULauncher"),
}


class TargetOnlyDriver:
    """Triton's driver for code that asks what it is compiled for; the real one imports torch."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def get_current_target(self) -> Any:
        return self._target


class Compiler:
    def __init__(self, backend: str, cache: Path) -> None:
        self._cache = cache
        self._signatures: set[int] = set()
        if backend == "cpu":
            return
        # The pool is idle while the measuring process imports torch, so get ready now.
        importlib.import_module("triton.compiler.code_generator")
        from . import recipe

        recipe.skip_compiler_hash()
        if backend == "cuda":
            with self._building_helper("utils"):
                importlib.import_module("triton.backends.nvidia.driver").CudaUtils()
                importlib.import_module("triton.backends.nvidia.compiler").get_ptxas_version()

    def operations(self) -> Operations:
        return {"compile": self._compile}

    def _compile(self, request: Json) -> Json:
        folder = Path(request["folder"])
        if request["recipe"].get("interpreted"):
            (folder / "interpreted").write_text("Triton's interpreter needs no binary.\n")
            return {}
        if "nvcc" in request["recipe"]:
            if complaint := nvcc.build(request["recipe"], folder):
                raise Failure("compile_error", complaint)
            return {}
        from triton.runtime import driver

        from . import recipe

        target = recipe.recipe_target(request["recipe"])
        driver.set_active(TargetOnlyDriver(target))
        if target.backend == "xpu" and "arch" in target.arch:
            # Spares each process a C++ helper that would only work this name out again.
            os.environ["TRITON_INTEL_DEVICE_ARCH"] = target.arch["arch"]
        ocloc = Ocloc(self._cache / "ocloc", request["recipe"]["toolchain"])
        compiled = recipe.build(request["recipe"], folder, ocloc)
        self._build_launcher(compiled, target.backend)
        return recipe.describe_program(compiled, folder)

    def _build_launcher(self, compiled: Any, backend: str) -> None:
        """Triton builds a C or C++ stub for each signature; the card should not wait for that."""
        kinds = [str(kind).partition("<")[0] for kind in compiled.src.signature.values()]
        signature = zlib.crc32(str(kinds).encode())
        if signature not in self._signatures:
            self._signatures.add(signature)
            with self._building_helper(f"launcher-{signature:08x}"):
                vendor, launcher = LAUNCHERS[backend]
                module = importlib.import_module(f"triton.backends.{vendor}.driver")
                getattr(module, launcher)(compiled.src, compiled.metadata)

    @contextlib.contextmanager
    def _building_helper(self, name: str) -> Iterator[None]:
        """One process builds while the others wait, and then find it in the shared cache.

        A failure is left for the measuring process, which needs the helper and reports why.
        """
        with contextlib.suppress(Exception), contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):
                self._cache.mkdir(parents=True, exist_ok=True)
                fcntl.flock(
                    held.enter_context(open(self._cache / f"{name}.lock", "w")), fcntl.LOCK_EX
                )
            yield
