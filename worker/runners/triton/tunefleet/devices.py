"""All that differs between XPU, CUDA, ROCm and Triton's interpreter on the CPU."""

import inspect
import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch

from .failure import Json, Unsupported

MEBIBYTE = 1 << 20

# Beside those that Triton itself counts, these variables change the generated code.
CODE_VARIABLES = re.compile(
    r"IGC_.*|TRITON_(INTEL|XPU|HIP)_.*|VLLM_TRITON_.*|AMDGCN_.*|PTXAS_OPTIONS"
    r"|TRITON_(DEBUG|DEFAULT_FP_FUSION|F32_DEFAULT|OVERRIDE_ARCH|PTXAS_PATH|LIBDEVICE_PATH)"
)


class Device:
    """A GPU, through `api`: torch.cuda or torch.xpu."""

    interpreted = False
    capability = 0
    architecture = ""
    fp8 = torch.float8_e4m3fn
    spill_unit = 4  # bytes in Triton's n_spills
    usual_registers = 0  # where Triton's n_regs is 0
    graph_class = "CUDAGraph"
    cache_bytes: int

    def __init__(self, description: Json, kind: str) -> None:
        self.backend: str = description["backend"]
        self.name: str = description["name"]
        self.pci_id: str = description.get("pci_id") or ""
        self.torch = torch.device(kind) if kind == "cpu" else torch.device(kind, 0)
        self.api: Any = getattr(torch, kind)

    def _attach(self, description: Json) -> Any:
        """Opens the one card that this process is shown, and returns its properties."""
        if not self.api.is_available():
            raise Unsupported(
                f"torch {torch.__version__} of {sys.executable} cannot use the {self.backend} "
                f"device {self.name}; give --python the interpreter that runs vLLM on this card"
            )
        properties = self.api.get_device_properties(0)
        wanted, got = description.get("uuid"), getattr(properties, "uuid", None)
        if wanted and got is not None and not same_uuid(wanted, str(got)):
            raise Unsupported(f"the runner was to use card {wanted}, but torch opened {got}")
        self.memory_bytes: int = properties.total_memory
        # Graphs cannot be captured on the default stream.
        self.api.set_stream(self.api.Stream())
        return properties

    def synchronize(self) -> None:
        self.api.synchronize()

    def seed(self, seed: int) -> None:
        self.api.manual_seed(seed)

    def crowded(self, resident_cells: int) -> bool:
        """Whether inputs should be dropped before more are made."""
        return bool(self.api.memory_allocated() > 0.45 * self.memory_bytes)

    def release_memory(self) -> None:
        self.api.empty_cache()

    def hold(self, microseconds: float) -> None:
        """Keeps the queue busy for about that long, so that the host can get ahead of the card."""
        self.api._sleep(int(microseconds * 2000))

    def count_conflicts(
        self, launches: Sequence[Callable[[int], None]], places: list[range]
    ) -> int:
        """A card runs programs side by side, so there a race shows in the outputs instead."""
        return 0

    def versions(self) -> dict[str, str]:
        return {}

    def toolchain(self) -> dict[str, str]:
        import triton
        from triton._C.libtriton import get_cache_invalidating_env_vars

        variables = {
            name: os.environ[name] for name in os.environ if CODE_VARIABLES.fullmatch(name)
        }
        variables.update(get_cache_invalidating_env_vars())
        variables.pop("TRITON_INTERPRET", None)
        versions = {"triton": triton.__version__, "torch": str(torch.__version__)}
        return {**versions, **self.versions(), **dict(sorted(variables.items()))}

    def accepted_values(self, parameters: Json) -> Json:
        """Replacements for the value lists that this Triton would refuse."""
        return {}

    def classify(self, error: Exception) -> tuple[str, bool]:
        """The status of a failed launch, and whether the process is beyond use."""
        text = str(error)
        try:
            self.synchronize()
            usable = True
        except Exception as sticky:
            text, usable = f"{text} {sticky}", False
        if re.search(r"DEVICE_LOST|REQUIRES_RESET|device lost|uncorrectable ECC|GPU is lost", text):
            return "device_lost", True
        if not usable:
            return "crash", True
        if re.search(r"out of memory|OUT_OF_(DEVICE|HOST)_MEMORY|can't allocate memory", text):
            return "out_of_memory", False
        if re.search(r"out of resource|OUT_OF_RESOURCES|too many resources|GROUP_SIZE", text):
            return "out_of_resources", False
        if "MODULE_BUILD_FAILURE" in text:
            return "compile_error", False
        return "crash", False


def same_uuid(first: str, second: str) -> bool:
    """Tools differ in prefix, dashes and byte order, and ROCm spells its digits in ASCII."""

    def digits(text: str) -> str:
        return re.sub(r"^(gpu|mig)-|^0x|-", "", text.lower())

    one, other = digits(first), digits(second)
    backwards = "".join(reversed(re.findall("..", one)))
    return other in (one, backwards, one.encode().hex())


class CudaDevice(Device):
    def __init__(self, description: Json) -> None:
        super().__init__(description, "cuda")
        properties = self._attach(description)
        self.capability = properties.major * 10 + properties.minor
        self.cache_bytes = properties.L2_cache_size

    def versions(self) -> dict[str, str]:
        from triton.compiler import make_backend
        from triton.runtime import driver

        identity = make_backend(driver.active.get_current_target()).hash()
        release = re.search(r"V(\d[\d.]+)", identity)
        return {"cuda": str(torch.version.cuda), "ptxas": release[1] if release else identity}


class RocmDevice(Device):
    def __init__(self, description: Json) -> None:
        super().__init__(description, "cuda")
        properties = self._attach(description)
        self.capability = properties.major * 10 + properties.minor
        self.architecture = properties.gcnArchName.split(":")[0]
        # The Infinity Cache lies behind the L2 that torch reports.
        self.cache_bytes = max(properties.L2_cache_size, 256 * MEBIBYTE)
        if self.architecture.startswith("gfx94"):
            self.fp8 = torch.float8_e4m3fnuz

    def versions(self) -> dict[str, str]:
        return {"hip": str(torch.version.hip)}


class XpuDevice(Device):
    spill_unit = 1
    usual_registers = 128  # Intel's Triton counts only those that a build flag has asked for
    graph_class = "XPUGraph"

    def __init__(self, description: Json) -> None:
        super().__init__(description, "xpu")
        self._properties = self._attach(description)
        # vLLM asks torch, whose name for a card need not be Level Zero's.
        self.name = self._properties.name
        # Older torch does not report the cache; a B70 has 24 MB.
        self.cache_bytes = getattr(self._properties, "last_level_cache_size", 0) or 32 * MEBIBYTE

    @cached_property
    def _ballast(self) -> torch.Tensor:
        return torch.rand(16 * MEBIBYTE, device=self.torch)

    def hold(self, microseconds: float) -> None:
        # torch.xpu has no sleeping kernel. Reading 64 MB takes about 100 us at 600 GB/s.
        for _ in range(math.ceil(microseconds / 100)):
            self._ballast.sum()

    def versions(self) -> dict[str, str]:
        return {"sycl": str(torch.version.xpu), "level_zero": self._properties.driver_version}

    def accepted_values(self, parameters: Json) -> Json:
        from triton.backends.intel import compiler

        known = {"default", *re.findall(r"grf_mode == ['\"](\w+)", inspect.getsource(compiler))}
        wanted = parameters.get("grf_mode", [])
        older = {"128": "small", "256": "large"}
        spelt = [mode if mode in known else older.get(mode) for mode in wanted]
        accepted = [mode for mode in spelt if mode in known] or ["default"]
        return {"grf_mode": accepted} if wanted and accepted != wanted else {}


class InterpreterDevice(Device):
    """Right results and meaningless times: for trying a kernel out, and for tests."""

    interpreted = True
    cache_bytes = 0

    def __init__(self, description: Json) -> None:
        super().__init__(description, "cpu")
        from .interpreter import mend_interpreter

        mend_interpreter()

    def synchronize(self) -> None:
        """Every launch has ended when it returns."""

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)

    def count_conflicts(
        self, launches: Sequence[Callable[[int], None]], places: list[range]
    ) -> int:
        from .interpreter import count_conflicts

        return sum(count_conflicts(launch, places) for launch in launches)

    def crowded(self, resident_cells: int) -> bool:
        return resident_cells >= 8

    def release_memory(self) -> None:
        """Tensors go straight back to the system."""


def open_device(description: Json) -> Device:
    kinds = {"xpu": XpuDevice, "cuda": CudaDevice, "rocm": RocmDevice, "cpu": InterpreterDevice}
    if description["backend"] not in kinds:
        raise Unsupported(f"the Triton runner has no backend {description['backend']!r}")
    # The other cores belong to the compile pool.
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    # References are true fp32, whatever the environment asks for.
    torch.set_float32_matmul_precision("highest")
    device: Device = kinds[description["backend"]](description)
    return device
