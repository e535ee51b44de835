"""Single layers as a stock server builds and runs them, so that they can be timed.

vLLM chooses each layer's kernel itself, from a stand-in checkpoint of the layer's format.
"""

import contextlib
import functools
import itertools
import json
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.fused_moe.layer import FusedMoEFactory
from vllm.model_executor.layers.linear import ReplicatedLinear
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm.v1.worker import workspace

from . import formats, server

Json = dict[str, Any]
# Of a server's arguments, only these bear on a layer whose shape and format are given.
KERNEL_ARGUMENTS = ("linear_backend", "moe_backend", "kernel_config", "enable_lora")
TRITON_ARGUMENTS = {"linear_backend": "triton", "moe_backend": "triton"}
SMALLEST_MODEL = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 1024,
    "intermediate_size": 1024,
    "num_attention_heads": 8,
    "num_hidden_layers": 1,
    "max_position_embeddings": 2048,
    "vocab_size": 1024,
}
# The modules that read config files.
LOADERS = (
    "vllm.model_executor.layers.fused_moe.fused_moe",
    "vllm.model_executor.layers.quantization.utils.fp8_utils",
)
_numbers = itertools.count()


class Layer:
    name: str  # of the class that computes it

    def __init__(self, config: Any, module: Any, parameters: Mapping[str, Tensor]) -> None:
        self._config = config
        self.module = module
        for name, values in parameters.items():
            getattr(module, name).data.copy_(values)
        module.quant_method.process_weights_after_loading(module)

    def configured(self) -> contextlib.AbstractContextManager[None]:
        return server.first_rank(self._config)

    @contextlib.contextmanager
    def _step(self, tokens: int) -> Iterator[None]:
        with (
            self.configured(),
            set_default_torch_dtype(torch.float32),
            set_forward_context(None, self._config, num_tokens=tokens),
        ):
            yield


class Linear(Layer):
    def __init__(self, config: Any, module: Any, parameters: Mapping[str, Tensor]) -> None:
        self.name = formats.of_linear(module)[1]
        super().__init__(config, module, parameters)

    def __call__(self, tokens: Tensor) -> Tensor:
        with self._step(len(tokens)):
            return self.apply(tokens)

    def apply(self, tokens: Tensor) -> Tensor:
        """Without the set-up that a server does once a step, which would drown a launch's cost."""
        output: Tensor = self.module.quant_method.apply(self.module, tokens)
        return output


class Experts(Layer):
    def __init__(self, config: Any, module: Any, parameters: Mapping[str, Tensor]) -> None:
        self.name = formats.of_experts(module)[1]
        super().__init__(config, module, parameters)

    def routed(self, ids: Tensor, weights: Tensor) -> Callable[[Tensor], Tensor]:
        """The layer under one routing. The weights of each token must sum to one."""
        module = self.module
        if module.quant_method.is_monolithic:
            # Such a kernel routes by itself, so it gets the logits that lead to this routing.
            logits = weights.new_full((len(ids), module.global_num_experts), -1e4)
            logits = logits.scatter(1, ids.long(), weights.log()).to(module.moe_config.in_dtype)
            forward = functools.partial(module.forward_monolithic, router_logits=logits)
        else:
            ids = ids.to(module.quant_method.topk_indices_dtype or torch.int32)
            forward = functools.partial(module.forward_modular, topk_weights=weights, topk_ids=ids)

        def run(tokens: Tensor) -> Tensor:
            with self._step(len(tokens)):
                output: Tensor = forward(tokens)
            return output

        return run


class Layers:
    """Builds layers under a server's flags. With `triton`, also under those that reach Triton."""

    def __init__(self, serve_flags: Sequence[str], triton: bool, device: torch.device) -> None:
        given = server.serve_parser().parse_args(["model", *serve_flags])
        self._arguments = {name: getattr(given, name) for name in KERNEL_ARGUMENTS}
        self._arguments |= TRITON_ARGUMENTS if triton else {}
        self._device = device
        self._configs: dict[str, Any] = {}
        if not workspace.is_workspace_manager_initialized():
            workspace.init_workspace_manager(device)

    @staticmethod
    def fp8_format(block: Sequence[int] | None) -> Json:
        stored: Json = {"quant_method": "fp8", "activation_scheme": "dynamic"}
        return stored | ({"weight_block_size": list(block)} if block else {})

    @staticmethod
    def integer_format(bits: int, group_size: int, symmetric: bool) -> Json:
        weights: Json = {
            "type": "int",
            "num_bits": bits,
            "symmetric": symmetric,
            "strategy": "channel",
        }
        if group_size:
            weights |= {"strategy": "group", "group_size": group_size}
        return {
            "quant_method": "compressed-tensors",
            "format": "pack-quantized",
            "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
        }

    @staticmethod
    def channel_format(kind: str) -> Json:
        """W8A8 of the kind "int" or "float", with scales for each channel and each token."""
        eight_bits = {"type": kind, "num_bits": 8, "symmetric": True}
        group = {
            "targets": ["Linear"],
            "weights": eight_bits | {"strategy": "channel"},
            "input_activations": eight_bits | {"strategy": "token", "dynamic": True},
        }
        return {
            "quant_method": "compressed-tensors",
            "format": f"{kind}-quantized",
            "config_groups": {"group_0": group},
        }

    def _config(self, stored: Json | None, dtype: torch.dtype) -> Any:
        model = SMALLEST_MODEL | {"torch_dtype": str(dtype).removeprefix("torch.")}
        text = json.dumps(model | ({"quantization_config": stored} if stored else {}))
        if text not in self._configs:
            with tempfile.TemporaryDirectory(prefix="tunefleet-") as folder:
                Path(folder, "config.json").write_text(text)
                # Without torch.compile, each op is the compiled one that it would fuse.
                self._configs[text] = server.configure(
                    folder, [], enforce_eager=True, **self._arguments
                )
        return self._configs[text]

    def linear(self, stored: Json, dtype: torch.dtype, parameters: Mapping[str, Tensor]) -> Linear:
        """`stored` is a checkpoint's quantization_config, and `parameters` its tensors."""
        config = self._config(stored, dtype)
        rows, columns = parameters["weight"].shape
        with server.first_rank(config), self._device:
            module = ReplicatedLinear(
                columns, rows, bias=False, quant_config=config.quant_config, prefix="layer"
            )
            return Linear(config, module, parameters)

    def experts(
        self,
        stored: Json | None,
        dtype: torch.dtype,
        parameters: Mapping[str, Tensor],
        **sizes: Any,
    ) -> Experts:
        """The first rank's experts. `sizes` go to vLLM; a `tp_size` means EP."""
        config = self._config(stored, dtype)
        config.parallel_config.enable_expert_parallel = sizes.get("tp_size", 1) > 1
        if sizes.pop("ungated"):
            sizes |= {"activation": "relu2_no_mul", "ckpt_names": ("up_proj", "down_proj", None)}
        prefix = f"model.layers.{next(_numbers)}.mlp.experts"
        with server.first_rank(config), self._device:
            runner = FusedMoEFactory(quant_config=config.quant_config, prefix=prefix, **sizes)
            # The config would keep the weights for good.
            config.compilation_config.static_forward_context.clear()
            config.compilation_config.static_all_moe_layers.clear()
            return Experts(config, runner.routed_experts, parameters)
