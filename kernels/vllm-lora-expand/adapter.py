"""vLLM's LoRA expand: each slice's shrunk tokens times their adapters' B, added to the layer's."""

import torch
from torch import Tensor
from tunefleet.adapter import Cell, Config, Unsupported
from tunefleet.vllm_lora import LoraStep


def _widths(cell: Cell) -> list[int]:
    hidden, slices, given = (cell.problem[name] for name in ("hidden", "slices", "widths"))
    if given == "equal":
        return [int(hidden)] * int(slices)
    widths = [int(word) if word.isdecimal() else 0 for word in str(given).split("-")]
    if len(widths) != slices or max(widths) != hidden or not min(widths):
        raise Unsupported(
            f"widths must be equal, or {slices} numbers with '-' between them, of which the "
            f"largest is hidden ({hidden})"
        )
    return widths


class Adapter(LoraStep):
    step = "expand"
    describer = "_get_lora_b_ptr"

    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self._widths, rank = _widths(cell), cell.problem["rank"]
        self._shrunk = cell.input((len(self._widths), cell.batch, rank), torch.float32)
        self._weights = self.make_weights([(width, rank) for width in self._widths])
        self._shape = (cell.batch, sum(self._widths))
        # The base layer has only just written this, so a server finds it in the cache too.
        self._base = cell.in_place(self._shape, self.dtype) if cell.problem["add_inputs"] else None

    def launch(self, config: Config) -> Tensor:
        output = self.cell.empty(self._shape, self.dtype) if self._base is None else self._base
        self.run(
            config,
            inputs=self._shrunk,
            lora_b_weights=self._weights,
            output_tensor=output,
            add_inputs=self._base is not None,
        )
        return output

    def reference(self) -> Tensor:
        right = self.cell.empty(self._shape, torch.float32)
        parts = list(zip(right.split(self._widths, 1), self._shrunk, self._weights, strict=True))
        for adapter, rows in self.tokens_by_adapter():
            for part, shrunk, weights in parts:
                part[rows] = shrunk[rows] @ weights[adapter, 0].float().T
        return right if self._base is None else right.add_(self._base)
