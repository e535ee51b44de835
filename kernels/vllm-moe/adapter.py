"""vLLM's fused MoE: both expert GEMMs, launched by vLLM's own launchers as its server calls them.

Routing, alignment, the activation and the final sum do not depend on a config's speed, and are not
timed. The second GEMM reads the activation of the first one's reference.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
import triton
import triton.language as tl
from experts import BITS, BY_CHANNEL, Activations, Experts
from routing import ZIPF_EXPONENT, Routing, aligned_length
from server import KERNELS, server_of
from torch import Tensor
from tunefleet.adapter import Cell, Config, Stock, Unsupported, Workload
from tunefleet.validation import relative_error
from tunefleet.vllm_source import nearest_entry

# The dtype in the names of vLLM's files.
FILE_DTYPES = {
    "none": None,
    "fp8-block": "fp8_w8a8",
    "fp8-tensor": "fp8_w8a8",
    "fp8-channel": "fp8_w8a8",
    "int8-w8a8": None,
    "w4a16": "int4_w4a16",
    "w8a16": "int8_w8a16",
}
MAX_TURNS = 64

# The sorted slots (None under the shortcut), each tile's expert, and the padded length.
Assignment = tuple[Tensor | None, Tensor, Tensor]


def _check_problem(cell: Cell) -> None:
    problem = cell.problem
    if problem["quant"] not in FILE_DTYPES:
        raise Unsupported(f"quant must be one of {', '.join(FILE_DTYPES)}")
    if problem["routing"] not in ZIPF_EXPONENT:
        raise Unsupported(f"routing must be one of {', '.join(ZIPF_EXPONENT)}")
    if problem["top_k"] > problem["E"] * problem["ep"]:
        raise Unsupported(f"top_k is {problem['top_k']}, which is more than there are experts")
    if problem["quant"] == "fp8-block" and not (problem["block_n"] and problem["block_k"]):
        raise Unsupported("fp8-block needs block_n and block_k")
    if problem["group_size"] and problem["quant"] not in BITS:
        raise Unsupported(f"group_size does not apply to quant {problem['quant']}")
    device = cell.device
    if problem["quant"].startswith("fp8") and device.backend == "cuda" and device.capability < 89:
        raise Unsupported(f"{device.name} has no FP8; it needs compute capability 8.9")


class Adapter(Workload):
    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        _check_problem(cell)
        problem = cell.problem
        self._server = server_of(cell.vllm)
        if problem["bias"] and not self._server.takes_bias:
            raise cell.vllm.unknown("has no bias in its MoE kernel")
        self._quant, self._top_k = problem["quant"], problem["top_k"]
        self._dtype: torch.dtype = getattr(torch, problem["dtype"])
        self._grouped = problem["group_size"] > 0
        self._block_shape = None
        if self._quant == "fp8-block":
            self._block_shape = [problem["block_n"], problem["block_k"]]
        elif self._grouped:
            self._block_shape = [0, problem["group_size"]]
        self._drops_remote = problem["ep"] > 1 and self._server.drops_remote_tokens(self._quant)
        self._gated = not problem.get("ungated")

        hidden, width = problem["hidden"], problem["N"]
        self._up = Experts(cell, "w1", 2 * width if self._gated else width, hidden)
        self._down = Experts(cell, "w2", hidden, width)
        self._tokens = Activations(cell, cell.batch, hidden)
        self._activated = Activations(cell, cell.batch * self._top_k, width)
        self._weights = cell.empty((cell.batch, self._top_k), torch.float32)
        self._ids = cell.empty((cell.batch, self._top_k), torch.int32)
        self._assignments: dict[int, Assignment] = {}
        if not cell.planning:
            self._route()

    def _activate(self, products: Tensor) -> Tensor:
        if not self._gated:
            return products.float().relu().square()
        gate, up = products.float().chunk(2, dim=-1)
        return torch.nn.functional.silu(gate) * up

    def _route(self) -> None:
        cell, problem = self.cell, self.cell.problem
        self._routing = routing = Routing(
            cell.batch,
            self._top_k,
            problem["E"],
            problem["ep"],
            problem["routing"],
            cell.seed + cell.batch,
        )
        self._weights.copy_(routing.weights)
        self._counts: list[int] = routing.counts.tolist()
        self._slots = routing.local_slots().to(cell.device.torch)
        # A small batch reads few experts, so timed launches move on to other ones.
        expert_bytes = (self._up.values.nbytes + self._down.values.nbytes) // problem["E"]
        read = expert_bytes * sum(count > 0 for count in self._counts)
        self._turns = min(cell.copies_needed(read), MAX_TURNS)
        # Only the shortcut reads these, and it is taken only where every expert is local.
        self._ids = cell.rotating(
            routing.moved(routing.local_ids, self._turns).unflatten(1, self._ids.shape)
        )

        tokens = cell.input(self._tokens.values.shape, torch.float32)
        # Sizes that differ along a row give its blocks different scales.
        self._tokens.store(tokens * torch.linspace(0.4, 1.6, tokens.shape[1], device=tokens.device))
        inputs = self._tokens.decoded()[self._slots // self._top_k]
        self._up_reference = self._up.multiply(inputs[None], self._counts)[0]
        self._activated.store(self._scattered(self._activate(self._up_reference)))

    def _scattered(self, rows: Tensor) -> Tensor:
        """The rows of the local slots among all slots; other ranks' rows are zero."""
        everything = rows.new_zeros((self._ids.numel(), rows.shape[1]))
        everything[self._slots] = rows
        return everything

    def _align(self, tile: int) -> Assignment:
        cell = self.cell
        if cell.planning:
            length = aligned_length(self._ids.numel(), cell.problem["E"] * cell.problem["ep"], tile)
            sizes = (length, -(-length // tile), 1)
            slots, owners, used = (cell.empty((size,), torch.int32) for size in sizes)
            return slots, owners, used
        slots, owners, length = self._routing.align(tile, self._drops_remote)
        return (
            slots.to(cell.device.torch),
            cell.rotating(self._routing.moved(owners, self._turns)),
            torch.tensor([length], dtype=torch.int32).to(cell.device.torch),
        )

    def _assign(self, config: Config) -> Assignment:
        problem, tile = self.cell.problem, config["BLOCK_SIZE_M"]
        if self._grouped or not self._server.has_shortcut:
            return self._align(tile)
        experts = problem["E"] * problem["ep"]
        assignment: Assignment = self._server.assign(
            lambda *_, **__: self._align(tile),
            topk_ids=self._ids,
            config=config,
            num_tokens=self.cell.batch,
            top_k_num=self._top_k,
            global_num_experts=experts,
            expert_map=self.cell.empty((experts,), torch.int32) if problem["ep"] > 1 else None,
            use_int8_w8a16=self._quant == "w8a16",
            use_int4_w4a16=self._quant == "w4a16",
            block_shape=self._block_shape,
        )
        return assignment

    def _gemm(self, config: Config, inputs: Activations, experts: Experts) -> Tensor:
        tile, second = config["BLOCK_SIZE_M"], experts is self._down
        if tile not in self._assignments:
            self._assignments[tile] = self._assign(config)
        slots, owners, used = self._assignments[tile]
        output = self.cell.empty((self.cell.batch, self._top_k, experts.rows), self._dtype)
        quantised = inputs.scales is not None
        self._server.launch(
            self._grouped,
            config,
            A=inputs.values,
            B=experts.values,
            C=output,
            A_scale=inputs.scales,
            B_scale=experts.scales,
            B_zp=experts.zero_points,
            B_bias=experts.bias,
            topk_weights=self._weights if second else None,
            sorted_token_ids=slots,
            expert_ids=owners,
            num_tokens_post_padded=used,
            mul_routed_weight=second,
            top_k=1 if second else self._top_k,
            # The server goes by the type of the quantised input, and takes any to mean bfloat16.
            compute_type=tl.bfloat16 if quantised or self._dtype == torch.bfloat16 else tl.float16,
            use_fp8_w8a8=self._quant.startswith("fp8"),
            use_int8_w8a8=self._quant == "int8-w8a8",
            use_int8_w8a16=self._quant == "w8a16",
            use_int4_w4a16=self._quant == "w4a16",
            per_channel_quant=self._quant in BY_CHANNEL,
            per_out_ch_quant=self._quant in BY_CHANNEL,
            block_shape=self._block_shape,
            num_input_tokens=self.cell.batch,
        )
        return output

    @cached_property
    def _may_use_cuda_kernel(self) -> bool:
        return self._grouped and self._server.may_use_cuda_kernel(
            num_valid_tokens=self._ids.numel(),
            group_size=self.cell.problem["group_size"],
            num_experts=self.cell.problem["E"],
            bit=BITS[self._quant],
        )

    @cached_property
    def _has_own_second_gemm(self) -> bool:
        """Whether vLLM ships a `_down` file whose entry may take the second GEMM over."""
        if self._block_shape != [128, 128] or not self._server.reads_down_files:
            return False
        entry = nearest_entry(self._file(down_moe=True), self.cell.batch)
        return bool(entry and entry.get("USE_TMA"))

    def admit(self, config: Config) -> None:
        """A server may hand the entry to a kernel that is not timed here."""
        group, tile = self.cell.problem["group_size"], config["BLOCK_SIZE_M"]
        if self._may_use_cuda_kernel and not (
            tile <= 64 and group <= config.get("BLOCK_SIZE_K", group) <= 8 * group
        ):
            raise Unsupported("this vLLM's C++ int4 kernel does not take these tiles")
        if self._has_own_second_gemm and tile != (self.shipped() or config)["BLOCK_SIZE_M"]:
            raise Unsupported("the shipped _down file was tuned for another BLOCK_SIZE_M")

    def launch(self, config: Config) -> Sequence[Tensor]:
        return (
            self._gemm(config, self._tokens, self._up),
            self._gemm(config, self._activated, self._down),
        )

    @cached_property
    def _down_references(self) -> tuple[Tensor, Tensor]:
        """The second GEMM on the input it is given; and the layer, with nothing requantised."""
        inputs = torch.stack(
            [self._activated.decoded()[self._slots], self._activate(self._up_reference)]
        )
        products = (
            self._down.multiply(inputs, self._counts) * self._weights.view(-1, 1)[self._slots]
        )
        return products[0].clone(), self._summed(products[1])

    def _summed(self, rows: Tensor) -> Tensor:
        return self._scattered(rows.float()).view(self.cell.batch, self._top_k, -1).sum(1)

    def reference(self) -> Sequence[Tensor]:
        local = (self._up_reference, self._down_references[0])
        if self._drops_remote:
            return local
        return [self._scattered(rows).view(self.cell.batch, self._top_k, -1) for rows in local]

    def compared(self, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if self._drops_remote:
            return [output.flatten(0, 1)[self._slots] for output in outputs]
        return outputs

    def layer_error(self, outputs: Sequence[Tensor], rerun: Callable[[int], None]) -> float:
        up, down = (output.flatten(0, 1) for output in outputs)
        right = self._down_references[1]
        try:
            self._activated.store(self._scattered(self._activate(up[self._slots])))
            rerun(1)
            return relative_error(self._summed(down[self._slots]), right)
        finally:
            self._activated.store(self._scattered(self._activate(self._up_reference)))

    def vendor(self) -> Callable[[], Tensor]:
        raise Unsupported("no library computes just these two GEMMs; stock is the whole layer")

    def _stock_layer(self, layers: Any) -> Any:
        problem, stored = self.cell.problem, None
        if self._quant in BITS:
            symmetric = self._up.zero_points is None
            stored = layers.integer_format(BITS[self._quant], problem["group_size"], symmetric)
        elif self._quant in BY_CHANNEL:
            stored = layers.channel_format("int" if self._quant == "int8-w8a8" else "float")
        elif self._quant != "none":
            stored = layers.fp8_format(self._block_shape)
        return layers.experts(
            stored,
            self._dtype,
            self._up.checkpoint("w13") | self._down.checkpoint("w2"),
            num_experts=problem["E"] * problem["ep"],
            top_k=self._top_k,
            hidden_size=problem["hidden"],
            intermediate_size=problem["N"],
            has_bias=self._up.bias is not None,
            tp_size=problem["ep"],
            ungated=not self._gated,
        )

    def stock(self, layers: Any) -> Stock:
        layer = self.cell.shared(f"stock {id(layers)}", lambda: self._stock_layer(layers))
        variants = self._routing.first_rank_ids(self._turns).to(self.cell.device.torch)
        # Triton specialises on alignment, which a row of the variants may lack.
        runs = [layer.routed(ids.clone(), self._weights) for ids in variants]
        tokens = self._tokens.decoded().to(self._dtype)
        return Stock(
            layer.name,
            lambda turn: runs[turn % len(runs)](tokens),
            lambda: self._down_references[1],
            KERNELS,
        )

    def _entry(self, entry: Config | None) -> Config | None:
        """An entry as it takes effect: without constants, and with the launcher's clamp."""
        if entry is None:
            return None
        entry = {name: value for name, value in entry.items() if name != "SPLIT_K"}
        if self._quant == "fp8-block" and self._block_shape:
            entry["BLOCK_SIZE_K"] = min(entry["BLOCK_SIZE_K"], *self._block_shape)
        return entry

    def default(self) -> Config | None:
        problem = self.cell.problem
        entry = self._server.call(
            "get_default_config",
            M=self.cell.batch,
            E=problem["E"],
            N=problem["N"],
            K=self._up.values.shape[2],
            topk=self._top_k,
            dtype=FILE_DTYPES[self._quant],
            is_marlin=False,
            block_shape=self._block_shape,
        )
        return self._entry(entry)

    def _file(self, down_moe: bool) -> Any:
        block_n, block_k = self._block_shape or (0, 0)
        return self._server.call(
            "get_moe_configs",
            E=self.cell.problem["E"],
            N=self.cell.problem["N"],
            dtype=FILE_DTYPES[self._quant],
            block_n=block_n,
            block_k=block_k,
            down_moe=down_moe,
        )

    def shipped(self) -> Config | None:
        return self._entry(nearest_entry(self._file(down_moe=False), self.cell.batch))

    def notes(self) -> dict[str, Any]:
        notes = {
            "file_keys": {"triton_version": triton.__version__}
            if self._server.takes_version
            else {},
            "entry_keys": self._server.entry_keys(),
            "caveat": "",
        }
        if self._has_own_second_gemm:
            notes["caveat"] = (
                "vLLM may run the second GEMM by its shipped _down file, which is not tuned. The "
                "entry keeps the M tile that the two share."
            )
        if self._may_use_cuda_kernel:
            notes["caveat"] = (
                "vLLM may serve this batch size with its C++ int4 kernel. The entry obeys that "
                "kernel's rules, but was measured only on the Triton kernel."
            )
        return {name: value for name, value in notes.items() if value}

    def source_hash(self) -> str:
        return self._server.source_hash()
