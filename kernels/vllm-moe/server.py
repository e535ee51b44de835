"""How the user's vLLM serves a MoE layer: its launchers, defaults and config files."""

from collections.abc import Callable
from functools import cache
from typing import Any

from tunefleet.adapter import Config
from tunefleet.vllm_source import Vllm, hash_of

PACKAGE = "vllm.model_executor.layers.fused_moe"
# Where TritonExperts, the class that the server uses, has lived.
EXPERTS_MODULES = (f"{PACKAGE}.experts.triton_moe", f"{PACKAGE}.triton_moe", f"{PACKAGE}.fused_moe")
# One launcher served both kernels until January 2026.
LAUNCHERS = ("invoke_fused_moe_triton_kernel", "invoke_fused_moe_kernel")
GROUPED_LAUNCHERS = ("invoke_fused_moe_wna16_triton_kernel", "invoke_fused_moe_kernel")
KERNELS = ("fused_moe_kernel", "fused_moe_kernel_gptq_awq", "write_zeros_to_output")
ASSIGNMENT = "_prepare_expert_assignment"
CUDA_CHOICE = "should_moe_wna16_use_cuda"


class Server:
    def __init__(self, vllm: Vllm) -> None:
        self._vllm = vllm
        self._source = vllm.module(f"{PACKAGE}.fused_moe")
        homes = [vllm.module(name) for name in EXPERTS_MODULES if vllm.tree.has(name)]
        experts = next(
            (text for home in homes if "def apply" in (text := home.text_of("TritonExperts"))), ""
        )
        self.has_shortcut = ASSIGNMENT in experts
        self._experts = experts
        self._skips_cuda_kernel = any(
            GROUPED_LAUNCHERS[0] in home.text_of("TritonWNA16Experts") for home in homes
        )
        self.reads_down_files = "down_moe" in experts
        self.takes_split_k = "SPLIT_K" in self._source.text_of("fused_moe_kernel")
        self.takes_version = "triton_version" in self._source.text_of("get_moe_configs")
        self.takes_bias = "b_bias_ptr" in self._source.text_of("fused_moe_kernel")
        self._launchers = {
            False: vllm.function(self._source, *LAUNCHERS),
            True: vllm.function(self._source, *GROUPED_LAUNCHERS),
        }

    def drops_remote_tokens(self, quant: str) -> bool:
        """Under expert parallelism. One scale for the whole activation needs every row written."""
        needs_all = quant == "fp8-tensor" and "a2_scale_is_global" in self._experts
        grouped = quant in ("w4a16", "w8a16")
        return "ignore_invalid_experts" in self._experts and not (needs_all or grouped)

    def call(self, name: str, **known: Any) -> Any:
        return self._vllm.call(self._vllm.function(self._source, name), **known)

    def _replacing(self, name: str, stand_in: Callable[..., Any], action: Callable[[], Any]) -> Any:
        usual = getattr(self._source.module, name)
        setattr(self._source.module, name, stand_in)
        try:
            return action()
        finally:
            setattr(self._source.module, name, usual)

    def assign(self, align: Callable[..., Any], **known: Any) -> Any:
        """vLLM's own choice between aligning and its small-batch shortcut."""
        return self._replacing(
            "moe_align_block_size", align, lambda: self.call(ASSIGNMENT, **known)
        )

    def launch(self, grouped: bool, config: Config, **known: Any) -> None:
        config = {**config, **self.entry_keys()}

        def invoke() -> None:
            self._vllm.call(self._launchers[grouped], config=config, **known)

        if grouped and self._source.defines(CUDA_CHOICE):
            # The C++ kernel is in a compiled extension, so the Triton one is timed in its place.
            self._replacing(CUDA_CHOICE, lambda *_, **__: False, invoke)
        else:
            invoke()

    def may_use_cuda_kernel(self, **known: Any) -> bool:
        has_choice = self._source.defines(CUDA_CHOICE) and not self._skips_cuda_kernel
        return has_choice and bool(self.call(CUDA_CHOICE, **known))

    def entry_keys(self) -> Config:
        return {"SPLIT_K": 1} if self.takes_split_k else {}

    def source_hash(self) -> str:
        return hash_of(self._source, KERNELS + LAUNCHERS + GROUPED_LAUNCHERS)


@cache
def server_of(vllm: Vllm) -> Server:
    return Server(vllm)
