"""A row-wise softmax: the worked example of docs/own-kernel.md."""

import torch
import triton
import triton.language as tl
from tunefleet.adapter import Cell, Config, Workload


@triton.jit
def softmax(logits, bias, out, width, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    row = tl.program_id(0).to(tl.int64) * width
    peak, total = -float("inf"), 0.0
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        inside = columns < width
        scores = tl.load(logits + row + columns, inside, -float("inf")).to(tl.float32)
        scores += tl.load(bias + columns, inside, 0.0)
        higher = tl.maximum(peak, tl.max(scores, 0))
        total = total * tl.exp(peak - higher) + tl.sum(tl.exp(scores - higher), 0)
        peak = higher
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        inside = columns < width
        scores = tl.load(logits + row + columns, inside).to(tl.float32)
        scores += tl.load(bias + columns, inside)
        tl.store(out + row + columns, tl.exp(scores - peak) / total, inside)


class Adapter(Workload):
    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        width, dtype = cell.problem["width"], getattr(torch, cell.problem["dtype"])
        self.logits = cell.input((cell.batch, width), dtype)
        self.bias = cell.weights("bias", (width,), torch.float32)

    def launch(self, config: Config) -> torch.Tensor:
        rows, width = self.logits.shape
        out = self.cell.empty((rows, width), self.logits.dtype)
        softmax[(rows,)](self.logits, self.bias, out, width, **config)
        return out

    def reference(self) -> torch.Tensor:
        return torch.softmax(self.logits.float() + self.bias, dim=1)
