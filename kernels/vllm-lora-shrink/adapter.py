"""vLLM's LoRA shrink: each token times its adapter's A, for each slice of a layer."""

import torch
from torch import Tensor
from tunefleet.adapter import Cell, Config
from tunefleet.vllm_lora import LoraStep


class Adapter(LoraStep):
    step = "shrink"
    describer = "_get_lora_a_ptr"
    # The wrapper does so, since the splits of K add to the output atomically.
    zeroes_outputs = True

    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        hidden, rank, slices = (cell.problem[name] for name in ("hidden", "rank", "slices"))
        self._tokens = cell.input((cell.batch, hidden), self.dtype)
        self._weights = self.make_weights([(rank, hidden)] * slices)
        self._shape = (slices, cell.batch, rank)

    def launch(self, config: Config) -> Tensor:
        output = self.cell.empty(self._shape, torch.float32)
        # A server has already folded each adapter's scale into its B.
        self.run(
            config,
            inputs=self._tokens,
            lora_a_weights=self._weights,
            output_tensor=output,
            scaling=1.0,
        )
        return output

    def reference(self) -> Tensor:
        right = self.cell.empty(self._shape, torch.float32)
        for adapter, rows in self.tokens_by_adapter():
            tokens = self._tokens[rows].float()
            for part, weights in zip(right, self._weights, strict=True):
                part[rows] = tokens @ weights[adapter, 0].float().T
        return right
