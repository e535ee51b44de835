"""The layers that an export folder tunes, run as vLLM runs them: through Triton's JIT."""

import json
import math
import os
import sys
from functools import cache, cached_property, partial
from pathlib import Path

from gpu_card import scratch  # isort: skip

import torch
from triton_runner import DENSE, MOE
from tunefleet.adapter import Cell, Host, Shared
from tunefleet.installed import open_as_shipped
from tunefleet.kernel_folder import KernelFolder

CACHE_MULTIPLE = 3


def see_tuned_files(module, seen):
    """The runner hides tunefleet's files from vLLM's loader, so that none passes for shipped."""
    module.open = open if seen else open_as_shipped


def relative_error(output, right):
    return float((output.float() - right).norm() / right.norm())


class DenseLayer:
    """vLLM's block-FP8 wrapper, on inputs and a reference that owe nothing to the runner."""

    kernel = DENSE

    def __init__(self, card, name, problem):
        self.card, self.name, self.problem = card, name, problem
        self.label = f"N={problem['N']},K={problem['K']}"
        source = card.vllm.module("vllm.model_executor.layers.quantization.utils.fp8_utils")
        self._module = source.module
        self._loader = source.module.get_w8a8_block_fp8_configs
        self._wrapper = card.vllm.function(
            source, "w8a8_triton_block_scaled_mm", "w8a8_block_fp8_matmul"
        )
        self._block = [problem["block_n"], problem["block_k"]]
        self._weights = self._quantised(problem["N"], problem["block_n"])
        self._inputs = cache(lambda batch: self._quantised(batch, 1))

    def _quantised(self, rows, block_rows):
        device, k = self.card.device, self.problem["K"]
        values = (torch.randn(rows, k, device=device.torch) * 40).clamp(-200, 200).to(device.fp8)
        blocks = (math.ceil(rows / block_rows), math.ceil(k / self._block[1]))
        return values, (torch.rand(blocks, device=device.torch) + 0.5) / 200

    def _decoded(self, values, scales, block_rows):
        each = scales.repeat_interleave(block_rows, 0).repeat_interleave(self._block[1], 1)
        return values.float() * each[: len(values), : values.shape[1]]

    def _multiply(self, batch, weights):
        (a, a_scales), (b, b_scales) = self._inputs(batch), weights
        dtype = getattr(torch, self.problem["dtype"])
        return self._wrapper(a, b, a_scales, b_scales, self._block, dtype)

    def load(self, folder):
        """What vLLM's loader finds in `folder`, or with None among its own files."""
        home = self._module.__file__
        if folder:
            # The loader looks only beside its own source.
            beside = scratch()
            (beside / "configs").symlink_to(Path(folder).resolve())
            self._module.__file__ = str(beside / "fp8_utils.py")
        see_tuned_files(self._module, bool(folder))
        try:
            self._loader.cache_clear()
            return self._loader(self.problem["N"], self.problem["K"], *self._block)
        finally:
            self._module.__file__ = home

    def serve(self, batch):
        """With the file that was loaded last."""
        return self._multiply(batch, self._weights)

    def error(self, batch):
        weights = self._decoded(*self._weights, self._block[0])
        right = self._decoded(*self._inputs(batch), 1) @ weights.t()
        return relative_error(self.serve(batch), right)

    @cached_property
    def _copies(self):
        values, scales = self._weights
        count = math.ceil(CACHE_MULTIPLE * self.card.device.cache_bytes / values.nbytes)
        return [(values.clone(), scales.clone()) for _ in range(max(1, min(count, 512)))]

    def _configured(self, batch, config, weights):
        self._module.get_w8a8_block_fp8_configs = lambda *_: config and {batch: config}
        try:
            return self._multiply(batch, weights)
        finally:
            self._module.get_w8a8_block_fp8_configs = self._loader

    def calls(self, batch, config):
        """Calls that together outsize the cache. A config of None is vLLM's default."""
        return [partial(self._configured, batch, config, weights) for weights in self._copies]


class MoeLayer:
    """Both expert GEMMs on the adapter's inputs, over routings that no campaign has seen."""

    kernel = MOE
    FIRST_SEED = 7_000_000

    def __init__(self, card, name, problem):
        self.card, self.name, self.problem = card, name, problem
        self.label = f"E={problem['E']},N={problem['N']},{problem['quant']}"
        self._module = card.vllm.module("vllm.model_executor.layers.fused_moe.fused_moe").module
        self._dtype = name.partition(",dtype=")[2].removesuffix(".json").split(",")[0] or None
        self._entries = None
        adapter = KernelFolder(MOE, card.device.backend).adapter
        host, shared = Host(card.device, None, lambda: card.vllm), Shared()
        self._workload = cache(
            lambda batch, turn: adapter(Cell(host, problem, batch, self.FIRST_SEED + turn, shared))
        )

    def load(self, folder):
        """What vLLM's loader finds with VLLM_TUNED_CONFIG_FOLDER, or with None without it."""
        if folder:
            os.environ["VLLM_TUNED_CONFIG_FOLDER"] = str(Path(folder).resolve())
        see_tuned_files(self._module, bool(folder))
        try:
            self._module.get_moe_configs.cache_clear()
            sizes = [self.problem[name] for name in ("E", "N", "block_n", "block_k")]
            self._entries = self._module.get_moe_configs(*sizes[:2], self._dtype, *sizes[2:])
            return self._entries
        finally:
            os.environ.pop("VLLM_TUNED_CONFIG_FOLDER", None)

    def serve(self, batch):
        workload = self._workload(batch, 0)
        entry = self._entries[min(self._entries, key=lambda key: abs(key - batch))]
        missing = workload.notes().get("entry_keys", {}).keys() - entry.keys()
        assert not missing, f"{self.name} lacks {missing}"
        return workload.launch(entry)

    def error(self, batch):
        workload = self._workload(batch, 0)
        return max(map(relative_error, workload.compared(self.serve(batch)), workload.reference()))

    def calls(self, batch, config):
        few_experts = batch * self.problem["top_k"] < self.problem["E"] * self.problem["ep"]
        workloads = [self._workload(batch, turn) for turn in range(8 if few_experts else 2)]
        return [partial(one.launch, config or one.default()) for one in workloads]


def layers_of(card, folder):
    manifest = json.loads((Path(folder) / "tunefleet-manifest.json").read_text())
    kinds = {kind.kernel.name: kind for kind in (DenseLayer, MoeLayer)}
    files = {name: file for name, file in manifest["files"].items() if file["kernel"] in kinds}
    if not files:
        sys.exit(f"{folder} holds no file for vLLM")
    return [kinds[file["kernel"]](card, name, file["problem"]) for name, file in files.items()]
