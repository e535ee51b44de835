"""Shows vLLM's loaders the files that vLLM shipped, in place of those that `export` installed.

The manifest is described in engine/manifest.h.
"""

import hashlib
import io
import json
from pathlib import Path
from typing import IO, Any

MANIFESTS = (".tunefleet-staged.json", "tunefleet-manifest.json")


def _record(path: Path) -> Any:
    """The record of a file that is as an export wrote it, or None."""
    for name in MANIFESTS:
        try:
            record = json.loads((path.parent / name).read_bytes())["files"][path.name]
            digest = hashlib.blake2b(path.read_bytes(), digest_size=16).hexdigest()
            if record["blake2b_128"] == digest and not record.get("adopted"):
                return record
        except (OSError, ValueError, LookupError, TypeError):
            continue
    return None


def open_as_shipped(file: Any, *arguments: Any, **keywords: Any) -> IO[Any]:
    """Stands in for `open` in a loader's module. Where vLLM shipped no file, it has no entries."""
    record = _record(Path(file)) if str(file).endswith(".json") else None
    while record and "replaced" in record:
        record = record["replaced"]
    if record:
        # As `manifest_backup` does, since the manifest may have been edited.
        suffix = Path(record.get("backup") or "").suffix
        file = Path(f"{file}{suffix}")
        if not suffix.startswith(".backup-") or not file.is_file():
            return io.StringIO("{}")
    stream: IO[Any] = open(file, *arguments, **keywords)  # noqa: SIM115
    return stream
