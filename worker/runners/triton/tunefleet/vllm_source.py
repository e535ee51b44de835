"""The user's vLLM, read from its source: installed, an unpacked wheel or a checkout."""

import hashlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from .failure import Unsupported
from .source import SourceModule, SourceTree


@dataclass(frozen=True)
class Platform:
    """Answers what vLLM's launchers ask of `current_platform`."""

    backend: str
    name: str
    capability: int = 0  # 90 for compute capability 9.0; 0 where there is no such thing

    def is_cuda(self) -> bool:
        return self.backend == "cuda"

    def is_rocm(self) -> bool:
        return self.backend == "rocm"

    def is_xpu(self) -> bool:
        return self.backend == "xpu"

    def is_cpu(self) -> bool:
        return self.backend == "cpu"

    def is_cuda_alike(self) -> bool:
        return self.is_cuda() or self.is_rocm()

    def is_integrated_gpu(self, device_id: int = 0) -> bool:
        return False

    def get_device_name(self, device_id: int = 0) -> str:
        return self.name

    def is_device_capability(self, wanted: int | tuple[int, int], device_id: int = 0) -> bool:
        return self.capability == _as_number(wanted)

    def has_device_capability(self, wanted: int | tuple[int, int], device_id: int = 0) -> bool:
        return self.capability >= _as_number(wanted)

    def is_device_capability_family(self, wanted: int, device_id: int = 0) -> bool:
        return self.capability // 10 == wanted // 10


def _as_number(capability: int | tuple[int, int]) -> int:
    return capability if isinstance(capability, int) else capability[0] * 10 + capability[1]


class Log:
    """vLLM's logger. It keeps each distinct line, and prints nothing."""

    def __init__(self) -> None:
        self.lines: set[str] = set()

    def __getattr__(self, level: str) -> Callable[..., None]:
        return lambda text, *values, **_: self.lines.add(text % values if values else text)


def find_package(path: str | None) -> Path:
    """The folder `vllm` that `path`, or else this interpreter, leads to."""
    if path is None:
        spec = importlib.util.find_spec("vllm")
        places = [Path(place) for place in (spec and spec.submodule_search_locations) or []]
        missing = f"no vLLM found: {sys.executable} has none installed"
    else:
        places = [Path(path) / "vllm", Path(path)]
        missing = f"no vLLM found in {path}"
        if path.endswith(".whl"):
            missing += ", which must be unzipped first"
    for place in places:
        if (place / "model_executor").is_dir() and place.resolve().name == "vllm":
            return place.resolve()
    raise Unsupported(
        f"{missing}. Give --python the interpreter that runs vLLM, or --vllm a checkout or an "
        "unpacked wheel (pip download --no-deps vllm, then unzip it)"
    )


def vllm_tree(
    package: Path, platform: Platform | None, extra: Mapping[str, Mapping[str, Any]] | None = None
) -> SourceTree:
    """vLLM's modules, with Triton handed in: vLLM itself would first look for a device."""
    import triton
    import triton.language.extra.libdevice as libdevice

    triton_names = {"triton": triton, "tl": triton.language, "tldevice": libdevice}
    stand_ins = {
        "vllm.triton_utils": {**triton_names, "HAS_TRITON": True},
        "vllm.platforms": {"current_platform": platform},
        **(extra or {}),
    }
    if importlib.util.find_spec("regex") is None:
        # vLLM imports it as `re`, and an environment without vLLM seldom has it.
        stand_ins["regex"] = {name: getattr(re, name) for name in re.__all__}
    return SourceTree(package.parent, {"vllm", *stand_ins}, stand_ins)


class Vllm:
    def __init__(self, path: str | None, platform: Platform, architecture: str = "") -> None:
        self.package = find_package(path)
        self.log = Log()
        self.tree = vllm_tree(
            self.package,
            platform,
            {
                "vllm.platforms.rocm": {"_GCN_ARCH": architecture},
                "vllm.logger": {"init_logger": lambda name: self.log},
            },
        )
        stamp = self.package / "_version.py"
        text = stamp.read_text(encoding="utf-8") if stamp.is_file() else ""
        found = re.search(r"__version__ = (?:version = )?['\"]([^'\"]+)", text)
        self.version = found[1] if found else "unknown"
        if getattr(self.module("vllm.envs").module, "VLLM_BATCH_INVARIANT", False):
            raise Unsupported("with VLLM_BATCH_INVARIANT set, vLLM ignores tuned files; unset it")

    def __str__(self) -> str:
        return f"vLLM {self.version} in {self.package}"

    def module(self, name: str) -> SourceModule:
        try:
            return self.tree.load(name)
        except ModuleNotFoundError as error:
            raise self.unknown(f"has no module {name}") from error

    def function(self, module: SourceModule, *names: str) -> Any:
        """The first of `names` that the module defines."""
        for name in names:
            if module.defines(name):
                return getattr(module.module, name)
        raise self.unknown(f"has no {' or '.join(names)} in {module.module.__name__}")

    def call(self, function: Callable[..., Any], **known: Any) -> Any:
        """Calls one of vLLM's functions with those of `known` that it takes."""
        arguments = {}
        for name, required in _parameters(function):
            if name in known:
                arguments[name] = known[name]
            elif required:
                raise self.unknown(f"has an unknown argument {name!r} in {function.__name__}")
        return function(**arguments)

    def unknown(self, what: str) -> Unsupported:
        return Unsupported(
            f"{self} {what}. Update tunefleet, or give --vllm a version that it knows"
        )


@cache
def _parameters(function: Callable[..., Any]) -> list[tuple[str, bool]]:
    return [
        (name, parameter.default is parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def hash_of(module: SourceModule, names: Iterable[str]) -> str:
    """Identifies the text of some definitions, wherever in the file they stand."""
    return hashlib.sha256("\n".join(map(module.text_of, names)).encode()).hexdigest()


def nearest_entry(entries: Mapping[int, Any] | None, batch: int) -> Any:
    """The entry of a config file that vLLM takes for a batch size, or None."""
    return entries[min(entries, key=lambda key: abs(key - batch))] if entries else None
