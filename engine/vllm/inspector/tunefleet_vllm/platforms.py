"""Chooses vLLM's platform: the real one beside a card, and else a stand-in for a card.

A stand-in answers only what constructors ask. The shapes that come of it are true. Its choice of
kernels is only as true as its answers, which say that every compiled op exists.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
import types
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch


@dataclass(frozen=True)
class Card:
    name: str
    gibibytes: int
    compute_units: int
    capability: tuple[int, int]
    platform_class: str
    compiled_modules: tuple[str, ...]
    libraries: tuple[str, ...] = ()  # Some models import these, and call them only when they run.
    architecture: str = ""


CARDS = {
    "xpu": Card(
        "Intel(R) Arc(TM) Pro B70 Graphics", 32, 32, (0, 0), "XPUPlatform", ("vllm_xpu_kernels",)
    ),
    "cuda": Card(
        "NVIDIA H100 80GB HBM3",
        80,
        132,
        (9, 0),
        "NonNvmlCudaPlatform",
        (
            "vllm._C_stable_libtorch",
            "vllm._moe_C_stable_libtorch",
            "vllm._flashkda_C",
            "vllm._flashmla_C",
            "vllm._flashmla_extension_C",
            "vllm.vllm_flash_attn._vllm_fa2_C",
            "vllm.vllm_flash_attn._vllm_fa3_C",
            "vllm.third_party.deep_gemm",
        ),
        ("cutlass", "cuda", "quack", "tilelang"),
    ),
    "rocm": Card(
        "AMD Instinct MI300X", 192, 304, (9, 4), "RocmPlatform", (), ("flash_attn",), "gfx942"
    ),
}
OP_LIBRARIES = ("_C", "_moe_C", "_xpu_C", "_rocm_C", "_C_cache_ops", "_vllm_fa2_C", "_vllm_fa3_C")


@dataclass(frozen=True)
class Platform:
    name: str
    card: str
    stand_in: bool


class Anything:
    """What an empty module holds. It may be called, subscripted, subclassed or used as a type."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *_: Any, **__: Any) -> Any:
        return self

    __getitem__ = __or__ = __ror__ = __call__

    def __instancecheck__(self, _: Any) -> bool:
        return False

    def __iter__(self) -> Any:
        return iter(())

    def __mro_entries__(self, _: Any) -> tuple[type, ...]:
        return (type("Base", (), {}),)


class EmptyModule(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return Anything()


class EmptyModules:
    """Imports these modules, and all below them, as empty ones."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.prefixes = tuple(name + "." for name in names)

    def find_spec(self, name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        if not (name + ".").startswith(self.prefixes):
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return EmptyModule(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        pass


class EveryOp(types.ModuleType):
    """A library of compiled ops that has each op, and says yes to each question."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        # CUTLASS has FP4 and MX kernels only for cards later than the stand-in.
        answer = not any(word in name for word in ("fp4", "mxfp"))
        op = mock.Mock(name=name, return_value=answer)
        setattr(self, name, op)
        return op


def present_platform() -> str | None:
    if torch.cuda.device_count():
        return "rocm" if torch.version.hip else "cuda"
    return "xpu" if torch.xpu.device_count() else None


def likely_platform() -> str:
    """What this torch was built for. A CPU build gets CUDA, on which vLLM builds most formats."""
    return "rocm" if torch.version.hip else "xpu" if torch.version.xpu else "cuda"


def pretend_card(name: str, card: Card) -> None:
    properties = types.SimpleNamespace(
        name=card.name,
        total_memory=card.gibibytes << 30,
        major=card.capability[0],
        minor=card.capability[1],
        multi_processor_count=card.compute_units,
        max_compute_units=card.compute_units,
        gcnArchName=card.architecture,
        is_integrated=False,
    )
    answers = {
        "get_device_name": card.name,
        "get_device_properties": properties,
        "get_device_capability": card.capability,
        "current_device": 0,
        "current_stream": mock.Mock(),
        "is_current_stream_capturing": False,
    }
    for module in (torch.xpu, torch.cuda) if name == "xpu" else (torch.cuda,):
        for function, answer in answers.items():
            setattr(module, function, lambda *_, answer=answer, **__: answer)
    torch.accelerator.current_device_index = lambda: 0
    for module in (torch, torch.cuda, torch.xpu):
        for kind in ("Stream", "Event"):
            setattr(module, kind, type(kind, (), {"__init__": lambda *_, **__: None}))


def pretend_compiled_code(card: Card) -> None:
    absent = tuple(name for name in card.libraries if not importlib.util.find_spec(name))
    sys.meta_path.insert(0, EmptyModules(card.compiled_modules + absent))
    for library in OP_LIBRARIES:
        setattr(torch.ops, library, EveryOp(library))
    register_fake = torch.library.register_fake

    def register_if_real(op: Any, *arguments: Any, **more: Any) -> Any:
        if not isinstance(op, str) or op.partition("::")[0] in OP_LIBRARIES:
            return lambda function: function
        return register_fake(op, *arguments, **more)

    torch.library.register_fake = register_if_real


def stand_in(name: str) -> None:
    card = CARDS[name]
    # With this empty, vLLM keeps Triton although no driver is active.
    os.environ["HIP_VISIBLE_DEVICES" if name == "rocm" else "CUDA_VISIBLE_DEVICES"] = ""
    importlib.import_module("torch._dynamo")  # It must see torch's own streams and events.
    pretend_card(name, card)
    pretend_compiled_code(card)
    platforms: Any = importlib.import_module("vllm.platforms")
    kind = getattr(importlib.import_module(f"vllm.platforms.{name}"), card.platform_class)
    kind.device_count = classmethod(lambda _: 1024)
    kind.get_device_name = classmethod(lambda *_, **__: card.name)
    platforms.current_platform = platforms._current_platform = kind()
    if name == "cuda":
        # vLLM drops DeepGEMM without an nvcc, which the card's host has and this one may lack.
        deep_gemm: Any = importlib.import_module("vllm.utils.deep_gemm")
        deep_gemm._deep_gemm_nvcc_path = lambda: "true"


def choose(wanted: str | None) -> Platform:
    """Must run before anything else imports vLLM. `wanted` is "xpu", "cuda", "rocm" or None."""
    present = present_platform()
    name = wanted or present or likely_platform()
    if name != present:
        stand_in(name)
    current = importlib.import_module("vllm.platforms").current_platform
    return Platform(name, current.get_device_name(), name != present)
