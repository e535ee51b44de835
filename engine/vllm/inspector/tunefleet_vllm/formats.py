"""The format that a built layer computes in, and the kernel class that vLLM chose for it.

A format is {"quant": name, ...}, with the names of docs/models.md. What is not recognised gets a
name of its own, so that it is never tuned as something else.
"""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from vllm.model_executor.kernels.linear.base import LinearKernel
from vllm.model_executor.layers.fused_moe.oracle.base import MoEKernelOracle

Format = dict[str, Any]
FP8 = (torch.float8_e4m3fn, torch.float8_e4m3fnuz)
KEYS = "tunefleet_keys"


@contextlib.contextmanager
def noting_expert_formats() -> Iterator[None]:
    """Each quantisation method keeps its format in its own way, but all tell it to an oracle."""
    construct = MoEKernelOracle.__init__

    def construct_and_note(oracle: Any, *arguments: Any, **more: Any) -> None:
        construct(oracle, *arguments, **more)
        vars(oracle.moe_config)[KEYS] = (oracle.weight_key, oracle.activation_key)

    with mock.patch.object(MoEKernelOracle, "__init__", construct_and_note):
        yield


def parts_of(method: Any, depth: int = 3) -> Iterator[Any]:
    """A quantisation method, and the schemes, configs and kernels that it holds."""
    yield method
    for value in vars(method).values() if depth and hasattr(method, "__dict__") else ():
        if type(value).__module__.startswith("vllm.model_executor") and not isinstance(value, type):
            yield from parts_of(value, depth - 1)


def setting(holders: list[Any], *names: str) -> Any:
    values = (getattr(holder, name, None) for holder in holders for name in names)
    return next((value for value in values if isinstance(value, int)), None)


def grouped(bits: int, holders: list[Any]) -> Format:
    if bits not in (4, 8):
        return {"quant": f"int{bits}"}
    symmetric = setting(holders, "symmetric", "is_symmetric", "is_sym", "sym")
    zero_points = setting(holders, "zero_points", "has_zp", "zero_point")
    return {
        "quant": f"w{bits}a16",
        "group_size": max(setting(holders, "group_size") or 0, 0),
        "zero_points": bool(symmetric is False if zero_points is None else zero_points),
        "g_idx": bool(setting(holders, "desc_act", "has_g_idx")),
    }


def eight_bits(weights: Any, inputs: Any) -> Format | None:
    """FP8 or int8 on both sides, from vLLM's keys of the two."""
    if weights is None or inputs is None or weights.scale.dtype != torch.float32:
        return None
    rows, columns = shape = weights.scale.group_shape
    common = {"static_inputs": inputs.scale.static}
    if weights.dtype in FP8 and inputs.dtype in FP8 and min(shape) > 1:
        return {"quant": "fp8-block", "block_n": rows, "block_k": columns}
    if max(shape) > 1:
        return None
    if weights.dtype in FP8 and inputs.dtype in FP8:
        return {"quant": "fp8-channel" if 1 in shape else "fp8-tensor", **common}
    if weights.dtype == inputs.dtype == torch.int8:
        return {"quant": "int8-w8a8", "channel_scales": 1 in shape, **common}
    return None


def unrecognised(*parts: Any) -> Format:
    names = " ".join(type(part).__name__ for part in parts).lower()
    known = ("nvfp4", "mxfp4", "mxfp8", "mxfp6", "w4a8")
    return {"quant": next((name for name in known if name in names), type(parts[0]).__name__)}


def of_linear(layer: Any) -> tuple[Format, str]:
    method = getattr(layer, "scheme", None) or layer.quant_method
    parts = list(parts_of(method))
    kernel = next((part for part in parts if isinstance(part, LinearKernel)), None)
    config: Any = getattr(kernel, "config", None)
    name = type(kernel or method).__name__
    if any("Unquantized" in kind.__name__ for kind in type(method).__mro__):
        return {"quant": "none"}, name
    if "W8A16Fp8" in type(method).__name__:
        return {"quant": "fp8 weight-only"}, name
    if hasattr(config, "is_channelwise"):
        return {
            "quant": "int8-w8a8",
            "channel_scales": config.is_channelwise,
            "static_inputs": config.is_static_input_scheme,
        }, name
    if hasattr(config, "weight_type") and config.weight_type.is_integer():
        if config.act_type in (torch.float16, torch.bfloat16):
            return grouped(config.weight_type.size_bits, [config, *parts]), name
    elif kernel is None and (bits := setting(parts, "weight_bits")):
        return grouped(bits, parts), name
    keys = (getattr(config, f"{side}_quant_key", None) for side in ("weight", "activation"))
    return eight_bits(*keys) or unrecognised(method, kernel), name


def of_experts(layer: Any) -> tuple[Format, str]:
    method = layer.quant_method
    name = (getattr(method, "experts_cls", None) or type(method)).__name__
    if "Unquantized" in type(method).__name__:
        return {"quant": "none"}, name
    weights, inputs = vars(layer.moe_config).get(KEYS, (None, None))
    element: Any = getattr(weights, "dtype", None)
    if inputs is None and hasattr(element, "is_integer") and element.is_integer():
        # The layer has the group size that vLLM fitted to the rank's share.
        return grouped(element.size_bits, [layer, *parts_of(method)]), name
    return eight_bits(weights, inputs) or unrecognised(method, *parts_of(method, 0)), name
