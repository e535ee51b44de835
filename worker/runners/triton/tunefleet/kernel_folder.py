"""A kernel's folder: its manifest and its adapter."""

import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

from .adapter import Config, Workload
from .autotune import Autotuned
from .failure import Json, Unsupported, describe


class KernelFolder:
    def __init__(self, path: str, backend: str) -> None:
        self.path = Path(path).resolve()
        manifest = json.loads((self.path / "kernel.json").read_bytes())
        own = manifest.get("backends", {}).get(backend, {})
        self.name: str = manifest["name"]
        self.parameters: Json = {**manifest.get("parameters", {}), **own.get("parameters", {})}
        self.default: Config | None = own.get("default", manifest.get("default"))
        if self.default is not None:
            self.default = {**manifest.get("default", {}), **self.default}
        reference = manifest.get("reference", "adapter")
        if reference not in ("adapter", "default"):
            raise Unsupported(f'{self.name}: "reference" must be "adapter" or "default"')
        autotuned = Autotuned()
        with autotuned.watching():
            self.adapter = self._import(self.path / manifest.get("source", "adapter.py"))
        if autotuned.configs:
            self.adapter = autotuned.adapt(self.adapter)
        self.found_space: Json = {}  # where the manifest has no parameters
        if "parameters" not in manifest:
            if not autotuned.configs:
                raise Unsupported(f'{self.name} needs "parameters", or @triton.autotune')
            self.parameters = self.found_space = autotuned.space()
            self.default = self.default or autotuned.default
        ours = self.adapter.reference.__module__.startswith(f"{__package__}.")
        self.reference: str = "built-in" if ours and reference == "adapter" else reference

    def any_config(self) -> Config:
        """A config that is the same for every cell, by which their specialisations are compared."""
        return self.default or {name: values[0] for name, values in self.parameters.items()}

    def _import(self, file: Path) -> type[Workload]:
        spec = importlib.util.spec_from_file_location(file.stem, file)
        if spec is None or spec.loader is None:
            raise Unsupported(f'{self.name}: "source" must name a Python file, not {file.name}')
        module: Any = importlib.util.module_from_spec(spec)
        before, writes_bytecode = set(sys.modules), sys.dont_write_bytecode
        sys.modules.setdefault(file.stem, module)
        sys.path.insert(0, str(self.path))
        # The folder is known by the hash of its files, so nothing may be added to it.
        sys.dont_write_bytecode = True
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            raise Unsupported(f"cannot load {file}: {describe(error)}") from error
        finally:
            sys.dont_write_bytecode = writes_bytecode
            sys.path.remove(str(self.path))
            # Another kernel may have files of the same names.
            for name in {sibling.stem for sibling in self.path.glob("*.py")} - before:
                sys.modules.pop(name, None)
        adapter = getattr(module, "Adapter", None)
        if not (isinstance(adapter, type) and issubclass(adapter, Workload)):
            raise Unsupported(
                f"{file} must define Adapter, a subclass of tunefleet.adapter.Workload"
            )
        return adapter
