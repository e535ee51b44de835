"""One shape's choices, as engine/vllm/choices.c writes them (docs/plugin.md)."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
FORMAT = 1
MAX_BYTES = 1 << 20
STOCK = "stock"


class Unusable(Exception):
    """Its text says why a table, a layer or an implementation cannot be used."""


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


@dataclass
class Table:
    checksum: str
    problem: Json
    environment: dict[str, str]
    stock: str  # the class that the choices beat
    alignment: int
    entries: list[Json]  # ascending

    def choice(self, rows: int) -> Json | None:
        """None where stock stays."""
        for entry in self.entries:
            alike = (rows % self.alignment == 0) == (entry["to"] % self.alignment == 0)
            if alike and entry["from"] <= rows <= entry["to"]:
                choice: Json = entry["choice"]
                return None if choice == {"implementation": STOCK} else choice
        return None


def read(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(MAX_BYTES))
        checksum = content.pop("checksum")
        if hashlib.blake2b(canonical(content).encode(), digest_size=16).hexdigest() != checksum:
            raise ValueError("its content does not match its checksum")
        if content.pop("format") != FORMAT:
            raise ValueError("it has the format of another tunefleet")
        return Table(checksum, **content)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise Unusable(f"{path} is damaged, so export it again ({error})") from error


def read_all(folder: Path) -> list[Table]:
    return [read(path) for path in sorted(folder.glob("choices=*.json"))]
