"""What vLLM's two dense LoRA kernels share: adapters, the tokens' choice of them, and configs."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import prod
from typing import Any, ClassVar

import torch
from torch import Tensor

from .adapter import Cell, Config, Workload, normal
from .failure import Json
from .vllm_source import hash_of

PACKAGE = "vllm.lora.ops.triton_ops"
LOOK_UP = "get_lora_op_configs"
# A larger batch is taken for a prefill, where a request brings this many tokens in a row.
DECODE_TOKENS = 256
# In a server each slice is an allocation of its own, and so is aligned.
SLICE_ALIGNMENT = 256


def adapter_of_each_token(batch: int, max_loras: int) -> Tensor:
    """Requests are dealt among the adapters in turn."""
    run = 1 if batch <= DECODE_TOKENS else DECODE_TOKENS
    return torch.arange(batch) // run % max_loras


class LoraStep(Workload):
    """One step, launched by vLLM's own wrapper with the metadata of a server under graphs."""

    step: ClassVar[str]  # "shrink" or "expand"
    describer: ClassVar[str]  # vLLM's function that gives the kernel's view of a list of weights

    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self.dtype: torch.dtype = getattr(torch, cell.problem["dtype"])
        self._source = cell.vllm.module(f"{PACKAGE}.lora_{self.step}_op")
        self._utils = cell.vllm.module(f"{PACKAGE}.utils")
        self._wrapper_name = f"_lora_{self.step}"
        self._wrapper = cell.vllm.function(self._source, self._wrapper_name)
        self._look_up = cell.vllm.function(self._utils, LOOK_UP)
        # Stock has no tuned files, whatever folder this environment names.
        self._utils.module.load_lora_op_config = lambda *_, **__: None
        self._choices = adapter_of_each_token(cell.batch, cell.problem["max_loras"])
        self._in_use = int(self._choices.max()) + 1
        self._metadata = self._describe_tokens()

    def _on_device(self, values: Tensor) -> Tensor:
        return self.cell.input(values.shape, values.dtype, lambda made: made.copy_(values))

    def _describe_tokens(self) -> Json:
        # The grid has a layer for each adapter and one for none, whether they are in use or not.
        slots = self.cell.problem["max_loras"] + 1
        counts = torch.bincount(self._choices, minlength=slots)
        used = counts > 0
        tables = {
            "token_lora_mapping": self._choices,
            "token_indices_sorted_by_lora_ids": self._choices.argsort(stable=True),
            "num_tokens_per_lora": counts,
            "lora_token_start_loc": torch.cat([counts.new_zeros(1), counts.cumsum(0) * used]),
            "lora_ids": torch.where(used, torch.arange(slots), -1),
        }
        counted_in_tensor = "num_active_loras.item" in self._source.text_of(self._wrapper_name)
        return {
            **{name: self._on_device(table.int()) for name, table in tables.items()},
            "no_lora_flag_cpu": torch.tensor([False]),
            "num_active_loras": torch.tensor([slots]) if counted_in_tensor else slots,
        }

    def make_weights(self, sides: Sequence[tuple[int, int]]) -> list[Tensor]:
        """For each slice, a stack of matrices with these rows and columns."""
        # Idle adapters are left out, so that all the bytes of a rotation are bytes that are read.
        shapes = [(self._in_use, 1, rows, columns) for rows, columns in sides]
        sizes = [-(-prod(shape) // SLICE_ALIGNMENT) * SLICE_ALIGNMENT for shape in shapes]
        whole = self.cell.weights(
            f"{self._in_use} adapters", (sum(sizes),), self.dtype, normal(sides[0][1] ** -0.5)
        )
        starts = accumulate(sizes, initial=0)
        weights = [
            whole[start : start + prod(shape)].view(shape)
            for start, shape in zip(starts, shapes, strict=False)
        ]
        self._described = self._describe_weights(weights)
        return weights

    def _describe_weights(self, weights: list[Tensor]) -> tuple[Any, ...]:
        """vLLM's own description, with its tables moved into the cell's memory."""
        vllm, letter = self.cell.vllm, "A" if self.step == "shrink" else "B"
        # vLLM remembers descriptions by address, and ours are used again by other cells.
        vllm.function(self._utils, f"_LORA_{letter}_PTR_DICT").clear()
        self._utils.module.async_tensor_h2d = torch.tensor
        parts = vllm.call(
            vllm.function(self._utils, self.describer),
            lora_a_weights=weights,
            lora_weights=weights,
            offset_start=0,
            device=torch.device("cpu"),
        )
        # The addresses of the slices, or the only slice itself.
        place = 0 if self.step == "shrink" else 1
        slices = self.cell.addresses(weights) if len(weights) > 1 else parts[place]
        return tuple(
            slices if at == place else self._on_device(part) if isinstance(part, Tensor) else part
            for at, part in enumerate(parts)
        )

    def run(self, config: Config, **arguments: Any) -> None:
        """Calls the wrapper as if a file had given it `config`."""
        entry = {**self.default(), **config}
        setattr(self._source.module, LOOK_UP, lambda *_, **__: entry)
        setattr(self._source.module, self.describer, lambda *_, **__: self._described)
        self.cell.vllm.call(self._wrapper, **self._metadata, **arguments)

    def tokens_by_adapter(self) -> Iterator[tuple[int, Tensor]]:
        for adapter in range(self._in_use):
            yield adapter, (self._choices == adapter).nonzero()[:, 0].to(self.cell.device.torch)

    def default(self) -> Config:
        problem = self.cell.problem
        entry = self.cell.vllm.call(
            self._look_up,
            op_type=self.step,
            max_loras=problem["max_loras"] + 1,
            batch=self.cell.batch,
            hidden_size=problem["hidden"],
            rank=problem["rank"],
            num_slices=problem["slices"],
        )
        return {name: value for name, value in entry.items() if value is not None}

    def notes(self) -> Json | None:
        # On XPU a server runs SYCL kernels unless it is told otherwise.
        stock = self.cell.device.backend != "xpu"
        return {"stock_kernel": f"{self._wrapper_name}_kernel"} if stock else None

    def source_hash(self) -> str:
        bodies = self.cell.vllm.module(f"{PACKAGE}.kernel_utils")
        own = hash_of(self._source, (self._wrapper_name, f"{self._wrapper_name}_kernel"))
        return own[:32] + hash_of(bodies, ("mm_k", f"do_{self.step}_kernel"))[:32]
