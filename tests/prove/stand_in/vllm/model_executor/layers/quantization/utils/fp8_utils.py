"""Like vLLM's loader, this looks for its files beside itself."""

from pathlib import Path

FOLDER = Path(__file__).resolve().parent / "configs"
