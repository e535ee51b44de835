"""Builds a model on the meta device, and lists its layers as one rank holds them."""

import collections
import json
from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from vllm.config import CompilationMode
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.layers.mamba.mamba_mixer2 import MambaMixer2
from vllm.model_executor.model_loader.utils import initialize_model

from . import failure, formats, server

Layer = dict[str, Any]
ROUTERS = {"gate", "router", "shared_expert_gate"}
DRAFT_COUNTS = ("num_nextn_predict_layers", "mtp_num_hidden_layers")
ONE_DRAFT_TOKEN = {"method": "mtp", "num_speculative_tokens": 1}


class NothingOnCards(TorchFunctionMode):
    """Some constructors name the card for a buffer. It may be absent, or full."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if kwargs.get("device") is not None and not str(kwargs["device"]).startswith("cpu"):
            kwargs["device"] = "meta"
        if function is torch.Tensor.to:
            args = ["meta" if isinstance(word, torch.device | str) else word for word in args]
        kwargs.pop("pin_memory", None)
        return function(*args, **kwargs)


def build(config: Any, model_config: Any) -> torch.nn.Module:
    config.compilation_config.mode = CompilationMode.NONE
    with server.first_rank(config), formats.noting_expert_formats():  # noqa: SIM117
        with torch.device("meta"), NothingOnCards():
            return initialize_model(config, model_config=model_config)


def short_name(path: str) -> str:
    """ "model.layers.3.mlp.shared_expert.down_proj" is "shared_experts.down_proj"."""
    words = [word for word in path.split(".") if word != "mtp_block"]
    last_number = max((at for at, word in enumerate(words) if word.isdigit()), default=-1)
    inside = words[last_number + 1 :]
    name = ".".join(inside[1:] or inside or words[-2:])
    return name.replace("shared_expert.", "shared_experts.")


def is_weight_gemm(path: str, layer: Any) -> bool:
    words = path.split(".")
    other_product = "conv" in words[-1] or getattr(layer, "is_bmm", False)
    # These two are only loaded, and then fused into one 16-bit layer.
    fused = words[-2:] in (["indexer", "wk"], ["indexer", "weights_proj"])
    return not other_product and not fused and not ROUTERS.intersection(words[-2:])


def linear(path: str, layer: Any) -> Layer:
    stored, kernel = formats.of_linear(layer)
    n = getattr(layer, "output_size_per_partition", layer.output_size)
    k = getattr(layer, "input_size_per_partition", layer.input_size)
    slices = list(getattr(layer, "output_partition_sizes", ()))
    sizes = {"slices": slices if sum(slices) == n else [n], "K": k}
    return {"layer": short_name(path), **sizes, "format": stored, "class": kernel}


def experts(layer: Any, hidden_size: int) -> Layer:
    stored, kernel = formats.of_experts(layer)
    config = layer.moe_config
    # What a backend pads is no part of the shape that Triton gets.
    padded = config.tp_shard_with_padding
    return {
        "layer": "experts",
        "E": config.num_local_experts,
        "N": getattr(config, "intermediate_size_per_partition" + ("" if padded else "_unpadded")),
        "K": config.hidden_dim_unpadded,
        "ep": config.ep_size,
        "uneven": bool(config.num_experts % config.ep_size) and config.num_local_experts > 1,
        "top_k": config.experts_per_token,
        "all_experts": config.num_logical_experts,
        "width": config.intermediate_size,
        "bias": config.has_bias,
        "ungated": not config.is_act_and_mul,
        "latent": config.hidden_dim_unpadded < hidden_size,
        "format": stored,
        "class": kernel,
    }


def mamba(layer: Any) -> Layer:
    return {
        "heads": layer.num_heads // layer.tp_size,
        "head_size": layer.head_dim,
        "state_size": layer.ssm_state_size,
        "groups": layer.n_groups // layer.tp_size,
        "state_dtype": str(layer.get_state_dtype()[1]).removeprefix("torch."),
    }


def counted(found: Sequence[Layer]) -> list[Layer]:
    counts = collections.Counter(json.dumps(layer) for layer in found)
    return [json.loads(layer) | {"count": count} for layer, count in counts.items()]


def weight_layers(model: torch.nn.Module, model_config: Any) -> list[Layer]:
    found: list[Layer] = []
    for path, module in model.named_modules():
        if isinstance(module, RoutedExperts):
            found.append(experts(module, model_config.get_hidden_size()))
        elif isinstance(module, LinearBase) and is_weight_gemm(path, module):
            found.append(linear(path, module))
    return counted(found)


def draft_layers(config: Any) -> list[Layer]:
    speculation = config.speculative_config
    draft = speculation.draft_model_config
    # Speculation by n-grams and the like names the target as its draft, and builds nothing.
    if draft is None or draft is config.model_config:
        return []
    model = build(speculation.apply_draft_overrides(config), draft)
    layers = weight_layers(model, draft)
    return [layer | {"layer": f"draft.{layer['layer']}", "draft": True} for layer in layers]


def may_store_draft_apart(model_config: Any) -> bool:
    text = model_config.hf_text_config
    has_draft = any(getattr(text, key, 0) for key in DRAFT_COUNTS)
    return bool(has_draft and model_config.is_moe and model_config.quantization)


def describe(folder: str, flags: Sequence[str]) -> dict[str, Any]:
    try:
        return describe_as_given(folder, flags)
    except ValueError as error:
        if "No valid attention backend" not in str(error):
            raise
    # This card may have no attention for the checkpoint's FP8 cache, which changes no weight.
    return describe_as_given(folder, [*flags, "--kv-cache-dtype", "bfloat16"])


def describe_as_given(folder: str, flags: Sequence[str]) -> dict[str, Any]:
    config = server.configure(folder, flags, language_model_only=True)
    served, parallel = config.model_config, config.parallel_config
    model = build(config, served)
    stored = served.model_arch_config.quantization_config or {}
    answer = {
        "tp": parallel.tensor_parallel_size,
        "ep": parallel.enable_expert_parallel,
        "dtype": str(served.dtype).removeprefix("torch."),
        "quant_method": stored.get("quant_method"),
        "packing_format": stored.get("packing_format"),
        "token_budget": config.scheduler_config.max_num_batched_tokens,
        "speculates": config.speculative_config is not None,
        "layers": weight_layers(model, served),
        "mamba": counted([mamba(m) for m in model.modules() if isinstance(m, MambaMixer2)]),
    }
    try:
        if not answer["speculates"] and may_store_draft_apart(served):
            config = server.configure(
                folder, flags, language_model_only=True, speculative_config=dict(ONE_DRAFT_TOKEN)
            )
        if config.speculative_config:
            answer["layers"] += draft_layers(config)
    except Exception as error:
        answer["draft_failure"] = failure.explain(error)
    return answer
