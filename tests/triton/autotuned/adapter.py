import torch
import triton
import triton.language as tl
from tunefleet.adapter import Workload


# The first config is too narrow for a row, and so wrong.
@triton.autotune([triton.Config({"BLOCK": size}, num_warps=2) for size in (32, 64)], key=["n"])
@triton.jit
def doubled(x, y, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.program_id(0) * n
    tl.store(y + row + at, 2 * tl.load(x + row + at, at < n), at < n)


class Adapter(Workload):
    def __init__(self, cell):
        super().__init__(cell)
        self.x = cell.input((cell.batch, cell.problem["n"]), torch.float32)

    def launch(self, config):
        y = self.cell.empty(self.x.shape, self.x.dtype)
        doubled[(len(y),)](self.x, y, y.shape[1])
        return y

    def reference(self):
        return 2 * self.x
