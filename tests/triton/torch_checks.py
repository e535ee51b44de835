"""Checks of the runner's parts that need torch, which the test environment itself lacks."""

import random
import sys
from types import ModuleType, SimpleNamespace

import torch
from routing import Routing
from tunefleet import fp8
from tunefleet.adapter import Cell, Host, Shared
from tunefleet.fp8_gemm import Fp8Gemm


def check_every_fp8_code():
    for dtype in (torch.float8_e4m3fn, torch.float8_e4m3fnuz):
        codes = torch.arange(256, dtype=torch.uint8).view(dtype)
        assert str(fp8.decode(codes).tolist()) == str(codes.float().tolist())
    assert str(fp8.e4m3_value(0x80, fnuz=False)) == "-0.0"


def check_skewed_routing():
    def busiest_share(kind):
        return float(Routing(2048, 2, 64, 1, kind, seed=1).counts.max()) / 4096

    assert busiest_share("uniform") < 2 / 64 and busiest_share("skewed") > 8 / 64
    first, again, other = (Routing(64, 2, 8, 1, "skewed", seed).ids for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)


def check_alignment():
    chance = random.Random(1)
    for seed in range(100):
        tokens, local, ranks = chance.randint(1, 70), chance.randint(2, 9), chance.randint(1, 4)
        tile, drops = chance.choice([1, 16, 64]), chance.random() < 0.5
        routing = Routing(tokens, 2, local, ranks, chance.choice(["uniform", "skewed"]), seed)
        slots, owners, used = routing.align(tile, drops)
        placed = [
            (slot, int(owners[place // tile]))
            for place, slot in enumerate(slots[:used].tolist())
            if slot < 2 * tokens
        ]
        wanted = [
            pair for pair in enumerate(routing.local_ids.tolist()) if pair[1] >= 0 or not drops
        ]
        assert sorted(placed) == wanted and used % tile == 0 and routing.counts.sum() > 0
        for variant in routing.moved(routing.local_ids, 3):
            loads = torch.bincount(variant[variant >= 0], minlength=local)
            assert sorted(loads.tolist()) == sorted(routing.counts.tolist())


def check_the_onednn_call():
    """Against the contract of `_xpu_C.fp8_gemm`, which deduces its groups from the scales."""

    def fp8_gemm(a, b, dtype, a_scales, b_scales, bias):
        (k, n), (down, across) = b.shape, b_scales.shape
        assert b_scales.is_contiguous() and n % across == 0 and n // across % 16 == 0
        spread = b_scales.repeat_interleave(k // down, 0).repeat_interleave(n // across, 1)
        return (a.float() * a_scales.repeat_interleave(k // down, 1) @ (b.float() * spread)).to(
            dtype
        )

    sys.modules["vllm_xpu_kernels._xpu_C"] = ModuleType("_xpu_C")
    torch.ops._xpu_C.fp8_gemm = fp8_gemm
    device = SimpleNamespace(backend="xpu", torch="cpu", fp8=torch.float8_e4m3fn, cache_bytes=0)
    device.seed = torch.manual_seed
    problem = {"N": 576, "K": 256, "block_n": 128, "block_k": 128, "dtype": "float32"}
    gemm = Fp8Gemm(Cell(Host(device, None, None), problem, 3, 1, Shared()))
    assert torch.allclose(gemm.vendor()(), gemm.reference(), atol=1e-4)


check_every_fp8_code()
check_skewed_routing()
check_alignment()
check_the_onednn_call()
print("checked")
