"""Earlier answers, each under a hash of all that could change it. Nothing here imports vLLM."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

VARIABLES = re.compile(r"VLLM_\w+|\w+_VISIBLE_DEVICES|ZE_AFFINITY_MASK|ONEAPI_DEVICE_SELECTOR")
# Which cards and drivers there are, and the tools by which vLLM judges that it can compile.
MACHINE = (
    "sys/class/drm/card*/device/device",
    "proc/driver/nvidia/version",
    "proc/driver/nvidia/gpus/*/information",
)
DEVICE_NODES = ("nvidia[0-9]*", "dri/renderD*", "kfd")


def stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    found = []
    for path in sorted(paths):
        with contextlib.suppress(OSError):
            status = path.stat()
            found.append((str(path), status.st_size, status.st_mtime_ns))
    return found


def machine() -> list[str]:
    found = [str(path) for nodes in DEVICE_NODES for path in sorted(Path("/dev").glob(nodes))]
    for path in (path for pattern in MACHINE for path in sorted(Path("/").glob(pattern))):
        with contextlib.suppress(OSError):
            found.append(path.read_text())
    return found


def installation(package: Path) -> list[Any]:
    """Source files count too, since a checkout changes while its version does not."""
    distributions = (info for folder in sys.path for info in Path(folder).glob("*.*-info"))
    return [
        stamps([*package.rglob("*.py"), *package.glob("*.so"), *distributions]),
        stamps(Path(__file__).parent.glob("*.py")),
        sorted(item for item in os.environ.items() if VARIABLES.fullmatch(item[0])),
        shutil.which("nvcc"),
        machine(),
    ]


def files_named_by(flags: list[str]) -> list[Path]:
    """A file of flags, or a draft model's folder, also inside a flag's JSON."""
    words = {word for flag in flags for word in (flag, *re.split(r"[\s\"'=]+", flag)) if word}
    paths = [Path(word) for word in words if os.path.exists(word)]
    return [file for path in paths for file in (path.glob("*.json") if path.is_dir() else [path])]


def place(surroundings: list[Any], question: dict[str, Any]) -> Path:
    files = files_named_by(question["flags"])
    files += Path(question["folder"]).glob("*") if question["folder"] else []
    key = hashlib.sha256(json.dumps([surroundings, question, stamps(files)]).encode()).hexdigest()
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root, "tunefleet", "models", f"{key[:32]}.json")


def load(path: Path) -> Any:
    try:
        return json.loads(path.read_text())
    except (OSError, ValueError):
        return None


def store(path: Path, answer: dict[str, Any]) -> None:
    """A cache that cannot be written only costs time. A torn file reads as a miss."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(answer))
