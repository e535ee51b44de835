"""A vLLM plugin that runs each dense layer with the implementation that tunefleet found fastest.

The tables beside this file say which, for each shape and batch size. TUNEFLEET_PLUGIN=off disables
it. This module imports little, since compile processes load the package for its kernel alone.
"""

import functools
import logging
import os
from typing import Any

# Below "vllm", so that the server's own handlers print it.
log = logging.getLogger("vllm.tunefleet")


def stand_aside(reason: str) -> None:
    log.warning("tunefleet plugin stands aside: %s", " ".join(reason.split()))


def register() -> None:
    """vLLM calls this in each of its processes, and does not survive an exception from it."""
    if os.environ.get("TUNEFLEET_PLUGIN") == "off":
        return
    try:
        from vllm.model_executor.model_loader.base_loader import BaseModelLoader

        if not hasattr(BaseModelLoader.load_model, "with_tunefleet"):
            BaseModelLoader.load_model = _then_take_over(BaseModelLoader.load_model)
    except Exception as error:
        stand_aside(f"it does not know this vLLM ({error!r})")


def _then_take_over(load_model: Any) -> Any:
    """By the end of loading, stock has chosen its kernels and laid out its weights."""

    @functools.wraps(load_model)
    def load(loader: Any, vllm_config: Any, *arguments: Any, **keywords: Any) -> Any:
        model = load_model(loader, vllm_config, *arguments, **keywords)
        try:
            from .serving import take_over

            take_over(model, vllm_config)
        except Exception as error:
            stand_aside(repr(error))
        return model

    vars(load)["with_tunefleet"] = True
    return load
