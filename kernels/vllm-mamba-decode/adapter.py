"""vLLM's Mamba-2 decode step, launched by vLLM's own wrapper with the views that a server passes.

The batch counts sequences, each with one new token.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from tunefleet.adapter import Cell, Config, Workload, normal
from tunefleet.failure import Json
from tunefleet.vllm_source import hash_of, nearest_entry

MODULE = "vllm.model_executor.layers.mamba.ops.mamba_ssm"
WRAPPER, KERNEL = "selective_state_update", "_selective_scan_update_kernel"
LOOK_UP = "try_get_optimal_ssm_config"
SETTINGS = ("BLOCK_SIZE_M", "num_warps")


class Adapter(Workload):
    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self._source = cell.vllm.module(MODULE)
        cell.vllm.function(self._source, LOOK_UP)
        self._wrapper = self._source.definition(WRAPPER)
        problem, count = cell.problem, cell.batch
        heads, width, size = problem["heads"], problem["headdim"], problem["dstate"]
        self._dtype: torch.dtype = getattr(torch, problem["dtype"])
        # The first slot stands for padding, and no sequence has it.
        self._state = cell.in_place(
            (count + 1, heads, width, size), getattr(torch, problem["cache_dtype"]), cold=True
        )
        self._slots = cell.input(
            (count, 1), torch.int32, lambda made: made.copy_(torch.randperm(count)[:, None] + 1)
        )
        self._x = cell.input((count, heads, width), self._dtype)
        self._dt = cell.input((count, heads), self._dtype)
        self._b, self._c = (
            cell.input((count, problem["groups"], size), self._dtype) for _ in range(2)
        )
        self._a = cell.input((heads,), torch.float32, lambda made: made.uniform_(-2, -0.1))
        self._d = cell.input((heads,), self._dtype)
        self._dt_bias = cell.input((heads,), self._dtype, normal(0.5))

    def launch(self, config: Config) -> Sequence[Tensor]:
        _, heads, width, size = self._state.shape
        output = self.cell.empty(self._x.shape, self._dtype)
        setattr(self._source.module, LOOK_UP, lambda *_: tuple(config[name] for name in SETTINGS))
        # Strides of 0 select another branch of the kernel than whole tensors would.
        self.cell.vllm.call(
            self._wrapper,
            state=self._state,
            x=self._x,
            dt=self._dt[:, :, None].expand(-1, -1, width),
            A=self._a[:, None, None].expand(heads, width, size),
            B=self._b,
            C=self._c,
            D=self._d[:, None].expand(-1, width),
            dt_bias=self._dt_bias[:, None].expand(-1, width),
            dt_softplus=True,
            state_batch_indices=self._slots,
            out=output,
        )
        return output, self._state

    def reference(self) -> Sequence[Tensor]:
        slots, x = self._slots[:, 0].long(), self._x.float()
        b, c = (
            part.float().repeat_interleave(x.shape[1] // part.shape[1], 1)[:, :, None]
            for part in (self._b, self._c)
        )
        step = torch.nn.functional.softplus(self._dt.float() + self._dt_bias.float())
        states = self._state.to(torch.float32, copy=True)
        new = states[slots].mul_((step * self._a).exp()[:, :, None, None])
        states[slots] = new.addcmul_((step[:, :, None] * x)[..., None], b)
        return (new * c).sum(3) + self._d.float()[:, None] * x, states

    def _call(self, name: str, **known: Any) -> Any:
        return self.cell.vllm.call(self.cell.vllm.function(self._source, name), **known)

    def default(self) -> Config:
        device = self.cell.device
        blackwell = device.backend == "cuda" and device.capability // 10 == 10
        values = self._call(
            "_get_default_ssm_launch_config",
            dstate=self.cell.problem["dstate"],
            is_blackwell=blackwell,
        )
        return dict(zip(SETTINGS, values, strict=True))

    def shipped(self) -> Config | None:
        file = self._call("get_ssm_configs", **self.cell.problem)
        entry = nearest_entry(file, self.cell.batch * self.cell.problem["heads"])
        return entry and {name: entry[name] for name in SETTINGS}

    def notes(self) -> Json:
        return {"stock_kernel": KERNEL}

    def source_hash(self) -> str:
        return hash_of(self._source, (WRAPPER, KERNEL))
