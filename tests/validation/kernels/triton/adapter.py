import torch
import triton
import triton.language as tl
from tunefleet.adapter import Workload


@triton.jit
def flawed(x, w, y, state, count, M, n: tl.constexpr, FLAW: tl.constexpr):
    rows, columns = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.arange(0, n)[None, :]
    at, inside = rows * n + columns, rows < M
    given = tl.load(x + at, inside)
    result = 2 * given + tl.load(w + columns)
    if FLAW == "tf32":
        result *= 1.001
    if FLAW == "slightly_off":
        result *= 1.015
    if FLAW == "last_row":
        result = tl.where(rows == M - 1, result * 1.07, result)
    if FLAW == "stale_max":
        result = tl.where(tl.load(y + at, inside) > result, tl.load(y + at, inside), result)
    if FLAW == "stale_min":
        result = tl.where(tl.load(y + at, inside) < result, tl.load(y + at, inside), result)
    if FLAW == "stale_sum":
        result += 0 * tl.load(y + at, inside)
    if FLAW == "sometimes" and tl.program_id(0) == 0:
        launches = tl.load(count) + 1
        tl.store(count, launches)
        result += (launches % 4 == 0).to(tl.float32)
    if FLAW == "race" and tl.program_id(0) == 0:
        tl.store(y + M * n - 1, 0.0)
    tl.store(y + at, result, inside & (rows != 1) if FLAW == "unwritten" else inside)
    if FLAW == "atomic":
        tl.atomic_add(state + at, given, inside & (columns >= 0))
    elif FLAW != "wrong_state":
        tl.store(state + at, tl.load(state + at, inside) + given, inside)
    if FLAW == "changes_input":
        tl.store(x + at, result, inside)
    if FLAW == "changes_weight":
        tl.store(w, 1.0)
    if FLAW == "past_input":
        tl.store(x + M * n, 1.0)
    if FLAW == "past_output":
        tl.store(y + M * n, 1.0)


class Adapter(Workload):
    def __init__(self, cell):
        super().__init__(cell)
        shape = (cell.batch, cell.problem["n"])
        self.x = cell.input(shape, torch.float32)
        self.w = cell.weights("w", shape[1:], torch.float32)
        self.state = cell.in_place(shape, torch.float32)
        self.count = torch.zeros(1, dtype=torch.int32)

    def launch(self, config):
        y = self.cell.empty(self.x.shape, torch.float32)
        grid = (triton.cdiv(len(y), 128),)
        flawed[grid](self.x, self.w, y, self.state, self.count, *y.shape, **config)
        return y, self.state

    def reference(self):
        return 2 * self.x + self.w, self.state + self.x
