"""The user's vLLM, really imported, for timing what it runs without tunefleet."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import nvcc
from .devices import Device
from .failure import Json, Unsupported, describe
from .installed import open_as_shipped
from .recording import digest
from .vllm_source import Vllm


class StockVllm:
    """`engine` is the folder of the package that builds vLLM's layers."""

    def __init__(self, vllm: Vllm, device: Device, engine: str | None, cache: Path) -> None:
        self._vllm = vllm
        self._device = device
        self._engine = engine
        self._cache = cache
        versions = importlib.import_module("tunefleet_plugin.environment").library_versions()
        self._libraries = digest([vllm.version, *versions.values()])
        # vLLM sets some of its own variables once it is imported.
        self._variables = sorted(item for item in os.environ.items() if item[0].startswith("VLLM_"))
        self._builder: Any = None
        self._layers: dict[tuple[tuple[str, ...], bool], Any] = {}
        self.absent = self._why_absent()

    def _why_absent(self) -> str | None:
        if self._device.interpreted:
            return "a server's kernels do not run in Triton's interpreter"
        if self._engine is None:
            return "the worker did not say where tunefleet's code for vLLM lies"
        spec = importlib.util.find_spec("vllm")
        if spec and spec.origin and Path(spec.origin).parent.resolve() == self._vllm.package:
            return None
        return f"{self._vllm} is not installed in {sys.executable}, so it cannot be run"

    def notes(self, serve_flags: Sequence[str]) -> Json:
        """A hash of what decides stock's choice beyond the environment. It imports nothing."""
        if self.absent:
            return {"no_stock": self.absent}
        return {"stock": digest([self._libraries, self._variables, list(serve_flags)])[:16]}

    def layers(self, serve_flags: Sequence[str], triton: bool) -> Any:
        """A builder of vLLM's layers. The first call takes as long as importing vLLM does."""
        if self._builder is None and self.absent is None:
            try:
                self._builder = self._import()
            except Exception as error:
                traceback.print_exc()
                self.absent = f"{self._vllm} cannot be imported: {describe(error)}"
        if self.absent:
            raise Unsupported(self.absent)
        key = (tuple(serve_flags), triton)
        if key not in self._layers:
            self._layers[key] = self._builder.Layers(serve_flags, triton, self._device.torch)
        return self._layers[key]

    def _import(self) -> Any:
        os.environ["DG_JIT_CACHE_DIR"] = str(self._cache / f"deep-gemm-{self._libraries[:16]}")
        if self._device.backend == "cuda":
            self._hand_nvcc_to_pool()
        sys.path.append(str(self._engine))
        with importlib.import_module("tunefleet_vllm.importing").importing(self._cache / "vllm"):
            builder = importlib.import_module("tunefleet_vllm.stock")
            for loader in builder.LOADERS:
                vars(importlib.import_module(loader))["open"] = open_as_shipped
            return builder

    def _hand_nvcc_to_pool(self) -> None:
        from torch.utils.cpp_extension import CUDA_HOME

        compiler = Path(os.environ.get("DG_JIT_NVCC_COMPILER") or f"{CUDA_HOME}/bin/nvcc")
        if compiler.is_file():
            stand_in = nvcc.install(compiler, self._libraries, self._cache)
            os.environ["DG_JIT_NVCC_COMPILER"] = str(stand_in)
