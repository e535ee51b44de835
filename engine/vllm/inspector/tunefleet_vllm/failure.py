"""One line on why vLLM failed."""

import traceback
from pathlib import Path

MAX_LENGTH = 600


def explain(error: BaseException) -> str:
    # Pydantic wraps the sentence that matters in a dump of all the arguments.
    details = getattr(error, "errors", None)
    text = "; ".join(item["msg"] for item in details()) if callable(details) else str(error)
    text = " ".join(text.split()).removeprefix("Value error, ")
    frames = traceback.extract_tb(error.__traceback__)
    if not text and frames:
        text = frames[-1].line or ""
    place = f" ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {text[:MAX_LENGTH]}{place}"


def may_pass(error: BaseException) -> bool:
    """Whether the same question may get another answer later, as when a card was busy."""
    passing = isinstance(error, OSError | MemoryError | RuntimeError | ImportError)
    return passing and not isinstance(error, NotImplementedError)
