"""Seeded routing, and its alignment to tiles as vLLM's `moe_align_block_size` defines it."""

import torch
from torch import Tensor

# Skewed routing follows Zipf's law: the nth most popular expert has a weight of n ** -exponent.
ZIPF_EXPONENT = {"uniform": 0.0, "skewed": 1.0}


class Routing:
    """Which experts each token picks, on the CPU. A *slot* is one pick: token * top_k + choice."""

    def __init__(
        self, tokens: int, top_k: int, local_experts: int, ranks: int, kind: str, seed: int
    ) -> None:
        generator = torch.Generator().manual_seed(seed)
        experts = local_experts * ranks
        places = torch.randperm(experts, generator=generator) + 1.0
        # The top k of log weights plus Gumbel noise are a draw without replacement.
        noise = torch.empty(tokens, experts).exponential_(generator=generator).log_()
        logits = -ZIPF_EXPONENT[kind] * places.log() - noise
        self.ids = logits.topk(top_k).indices
        shares = torch.empty(tokens, top_k).uniform_(0.5, 1.5, generator=generator)
        self.weights = shares / shares.sum(1, keepdim=True)

        # The rank that is timed is the one nearest the mean load, of those that have any.
        loads = torch.bincount(self.ids.view(-1) // local_experts, minlength=ranks).float()
        rank = int((loads - loads.mean()).abs().masked_fill(loads == 0, torch.inf).argmin())
        self.expert_map = torch.full((experts,), -1)
        self.expert_map[rank * local_experts : (rank + 1) * local_experts] = torch.arange(
            local_experts
        )
        self.local_ids = self.expert_map[self.ids.view(-1)]
        self.counts = torch.bincount(self.local_ids + 1, minlength=local_experts + 1)[1:]

    def local_slots(self) -> Tensor:
        """The slots of this rank's experts, by ascending expert."""
        order = self.local_ids.argsort(stable=True)
        return order[len(order) - int(self.counts.sum()) :]

    def moved(self, local_ids: Tensor, turns: int) -> Tensor:
        """`turns` variants of `local_ids` with the same loads, each on the next unused experts."""
        order = (self.counts == 0).int().argsort(stable=True)
        steps = torch.arange(turns)[:, None] * int((self.counts > 0).sum())
        variants = order[(order.argsort()[local_ids] + steps) % len(order)]
        return variants.masked_fill(local_ids < 0, -1).int()

    def first_rank_ids(self, turns: int) -> Tensor:
        """Each token's experts in `turns` variants, renumbered to make ours the first rank's."""
        first = int((self.expert_map == 0).nonzero())
        remote = (self.ids.view(-1) - first) % len(self.expert_map)
        local = self.moved(self.local_ids, turns)
        return local.where(local >= 0, remote.int()).unflatten(1, self.ids.shape)

    def align(self, tile: int, drop_remote: bool) -> tuple[Tensor, Tensor, int]:
        """The slots by expert, padded to tiles; each tile's local expert or -1; the used length."""
        ids, experts = self.ids.view(-1), len(self.expert_map)
        slots = ids.argsort(stable=True)
        if drop_remote:
            slots = slots[self.local_ids[slots] >= 0]
        counts = torch.bincount(ids[slots], minlength=experts)
        padded = (counts + tile - 1) // tile * tile
        shifts = (padded - counts).cumsum(0) - (padded - counts)

        length = aligned_length(len(ids), experts, tile)
        sorted_slots = torch.full((length,), len(ids), dtype=torch.int32)
        sorted_slots[torch.arange(len(slots)) + shifts[ids[slots]]] = slots.int()
        owners = torch.full((-(-length // tile),), -1)
        used = int(padded.sum())
        owners[: used // tile] = self.expert_map.repeat_interleave(padded // tile)
        return sorted_slots, owners, used


def aligned_length(slots: int, experts: int, tile: int) -> int:
    """What vLLM allocates for the sorted slots. It sets the grid, and the specialisation."""
    return min(slots + experts * (tile - 1), slots * tile)
