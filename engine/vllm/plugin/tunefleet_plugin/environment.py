"""What must be the same in a server as it was when the choices were validated."""

import hashlib
import importlib.metadata
from pathlib import Path

# Their presence or version changes which kernel vLLM chooses, or its speed.
LIBRARIES = ("vllm", "flashinfer-python", "deep-gemm", "vllm-xpu-kernels", "amd-aiter", "humming")


def library_versions() -> dict[str, str | None]:
    return {
        name: next((each.version for each in importlib.metadata.distributions(name=name)), None)
        for name in LIBRARIES
    }


def code_hash(pattern: str) -> str:
    paths = sorted(Path(__file__).parent.glob(pattern))
    text = "".join(path.read_text(encoding="utf-8-sig") for path in paths)
    return hashlib.sha256(text.encode()).hexdigest()


def kernel_hash() -> str:
    return code_hash("small_gemm*.py")


def describe() -> dict[str, str]:
    import torch
    import triton
    import vllm
    from vllm.platforms import current_platform

    return {
        **{name: version for name, version in library_versions().items() if version},
        "card": getattr(torch, current_platform.device_type).get_device_name(),
        "vllm": vllm.__version__,
        "torch": str(torch.__version__),
        "triton": triton.__version__,
        "triton-fp8-gemm": kernel_hash()[:12],
    }


def difference(tuned: dict[str, str], here: dict[str, str]) -> str | None:
    names = [
        name for name in sorted(tuned.keys() | here.keys()) if tuned.get(name) != here.get(name)
    ]
    found = [
        f"{name} is {here.get(name, 'absent')}, not {tuned.get(name, 'absent')}" for name in names
    ]
    return f"the choices were tuned in another environment ({'; '.join(found)})" if found else None
