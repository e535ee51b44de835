"""Memory between guard bands, and the cheap ways to tell that a kernel has changed it."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

GUARD = 0xA5
GUARD_BYTES = 1 << 16
# A tile that ignores the last row overshoots by its own height; that must not reach other tensors.
GUARDED_ROWS = 256
MAX_GUARD_BYTES = 1 << 24
# In every floating-point type these bytes make NaN, a large positive and a large negative value.
FILLS = {"nan": 0xFF, "positive": 0x7B, "negative": 0xFB}
# A prime, so that moving rows or tiles about changes a fingerprint.
FINGERPRINT_WORDS = 1021


class Guarded:
    """`size` bytes of undefined content. `row_bytes` widens the band behind an output."""

    def __init__(self, size: int, device: torch.device, row_bytes: int = 0) -> None:
        behind = min(max(GUARDED_ROWS * row_bytes, GUARD_BYTES), MAX_GUARD_BYTES)
        lines = -(-(GUARD_BYTES + size + behind) // (8 * FINGERPRINT_WORDS))
        self.words = torch.empty((lines, FINGERPRINT_WORDS), dtype=torch.int64, device=device)
        everything = self.words.view(-1).view(torch.uint8)
        self.body = everything[GUARD_BYTES : GUARD_BYTES + size]
        self.guards = [everything[:GUARD_BYTES], everything[GUARD_BYTES + size :]]
        # With a storage of its own, a tensor in here looks like any other to an adapter.
        self._storage = everything.untyped_storage()[GUARD_BYTES : GUARD_BYTES + size]
        self.address: int = self._storage.data_ptr()
        self.mend_guards()

    def tensor(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        return self.body.new_empty(0, dtype=dtype).set_(self._storage, 0, tuple(shape))

    def relocated(self, tensor: Tensor) -> Tensor:
        """The same view of this memory as `tensor` is of its own."""
        place = (tensor.storage_offset(), tensor.shape, tensor.stride())
        return self.body.new_empty(0, dtype=tensor.dtype).set_(self._storage, *place)

    def pad(self, count: int, used: int) -> None:
        """Makes a guard band of all but the first `used` bytes of each of `count` equal parts."""
        gaps = self.body.view(count, len(self.body) // count)[:, used:]
        if gaps.numel():
            self.guards.append(gaps.fill_(GUARD))

    def mend_guards(self) -> None:
        for guard in self.guards:
            guard.fill_(GUARD)


class InPlace:
    """A tensor that the kernel updates. Checked launches use the first `size` bytes."""

    def __init__(self, memory: Guarded, size: int) -> None:
        self.memory = memory
        self._used = memory.body[:size]
        self._original = self._used.clone()

    def remember(self) -> None:
        self._original.copy_(self._used)

    def reset(self) -> None:
        self._used.copy_(self._original)


def fingerprints(memories: Iterable[Guarded]) -> Tensor:
    """A row for each, guard bands included. It reads the memory once, and stays on the device."""
    return torch.stack([memory.words.sum(0) for memory in memories])


def guards_broken(memories: Iterable[Guarded]) -> Tensor:
    """One flag, still on the device."""
    guards = [guard.flatten() for memory in memories for guard in memory.guards]
    return (torch.cat(guards) != GUARD).any().view(1)
