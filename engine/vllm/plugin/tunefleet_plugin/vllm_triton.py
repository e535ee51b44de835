"""vLLM's own Triton launchers, made to use one config. vLLM itself is left as it is."""

import functools
import types
from collections.abc import Callable
from typing import Any

TILES = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K")


def _with_globals(function: Any, **changes: Any) -> Callable[..., Any]:
    names = function.__globals__ | changes
    return types.FunctionType(function.__code__, names, argdefs=function.__defaults__)


def block_fp8(launcher: Any, config: dict[str, Any]) -> Callable[..., Any]:
    return _with_globals(launcher, get_w8a8_block_fp8_configs=lambda *_: {0: config})


class WithOptions:
    def __init__(self, kernel: Any, options: dict[str, Any]) -> None:
        self._kernel, self._options = kernel, options

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self._kernel[grid], **self._options)


def int8(module: Any, config: dict[str, Any]) -> Callable[..., Any]:
    """The launcher takes tiles as arguments, but has no way to pass warps or stages on."""
    options = {name: value for name, value in config.items() if name not in TILES}
    kernel = WithOptions(module.scaled_mm_kernel, options)
    launcher = _with_globals(module.triton_scaled_mm, scaled_mm_kernel=kernel)
    tiles = {name.lower(): config[name] for name in TILES}
    return functools.partial(launcher, use_heuristic=False, **tiles)
