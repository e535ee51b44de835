"""How to import vLLM without a network, the plugin or the user's caches."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def importing(cache: Path) -> Iterator[None]:
    os.environ.update(
        HF_HUB_OFFLINE="1",
        VLLM_NO_USAGE_STATS="1",
        TUNEFLEET_PLUGIN="off",
        VLLM_CACHE_ROOT=str(cache),
    )
    # Collections would take a fifth of the import's time, and later pause the timings.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
