"""vLLM's platform as an H100 or a B70, with its compiled ops written in torch for the CPU.

Each GEMM insists on the layout that the real one needs, and notes its name and rows in `CALLS`.
"""

import importlib

import torch
from tunefleet_vllm import platforms

CALLS = []
STATE = {"capturing": True}


def spread(scales, shape):
    rows = 128 if len(scales) == -(-shape[0] // 128) else shape[0] // len(scales)
    rows = 1 if len(scales) == shape[0] else rows
    wide = scales.repeat_interleave(rows, 0)[: shape[0]]
    return wide.repeat_interleave(shape[1] // scales.shape[1], 1)


def product(name, a, a_scales, weight, scales):
    """`weight` is [N, K]."""
    CALLS.append([name, len(a)])
    tokens = a.float() if a_scales is None else a.float() * spread(a_scales, a.shape)
    return tokens @ (weight.float() * spread(scales, weight.shape)).t()


def quantise_groups(x, codes, scales, group, eps, low, high, powers_of_two, *_):
    groups = x.float().unflatten(-1, (-1, group))
    found = groups.abs().amax(-1).clamp(min=eps) / high
    scales.copy_(found.log2().ceil().exp2() if powers_of_two else found)
    codes.copy_((groups / scales[..., None]).clamp(low, high).flatten(-2))


def quantise_int8(codes, x, scales, _):
    scales.copy_(x.float().abs().amax(-1, keepdim=True) / 127)
    codes.copy_((x / scales).round())


def cutlass(out, a, b, a_scales, b_scales, bias):
    if a.dtype == torch.int8:
        result = product("cutlass", a, a_scales, b.t(), b_scales)
    else:
        assert a_scales.stride() == (1, len(a)) and b_scales.t().is_contiguous()
        result = product("cutlass", a, a_scales, b.t(), b_scales.t())
    out.copy_(result if bias is None else result + bias)


def deep_gemm(tokens, weight, out, **_):
    rows = len(tokens[0])
    assert tokens[1].stride() == (1, rows + -rows % 4)
    out.copy_(product("deepgemm", *tokens, *weight))


def onednn(a, b, dtype, a_scales, b_scales, _):
    assert a_scales.is_contiguous() and b_scales.is_contiguous()
    return product("onednn", a, a_scales, b.t(), b_scales.t()).to(dtype)


def onednn_w8a16(a, b, b_scales, _):
    assert a.element_size() == 2 and b_scales.is_contiguous() and len(b_scales) > 1
    assert b.shape[0] // b_scales.shape[0] == b.shape[1] // b_scales.shape[1]
    return product("w8a16", a, None, b.t(), b_scales.t()).to(a.dtype)


def noting(name, function, rows):
    def call(*arguments, **keywords):
        if found := rows(*arguments):
            CALLS.append([name(*arguments) if callable(name) else name, found])
        return function(*arguments, **keywords)

    return call


def install(name):
    from triton.runtime.interpreter import InterpretedFunction

    platforms.stand_in(name)
    platform = importlib.import_module("vllm.platforms").current_platform
    type(platform).dispatch_key = "CPU"
    torch.accelerator.empty_cache = torch.accelerator.max_memory_allocated = lambda *_: 0
    type(platform).is_cumem_allocator_available = lambda *_: True
    for api in (torch.cuda, torch.xpu):
        api.is_current_stream_capturing = lambda: STATE["capturing"]

    own = torch.library.Library("stand_in", "DEF")
    for library, op, schema, function in [
        (
            "_C",
            "per_token_group_fp8_quant",
            "(Tensor x, Tensor(a!) q, Tensor(b!) s, int g, float e, float l, float h, bool p, "
            "bool c, bool t) -> ()",
            quantise_groups,
        ),
        (
            "_C",
            "dynamic_scaled_int8_quant",
            "(Tensor(a!) q, Tensor x, Tensor(b!) s, Tensor? z) -> ()",
            quantise_int8,
        ),
        (
            "_C",
            "cutlass_scaled_mm",
            "(Tensor(a!) o, Tensor a, Tensor b, Tensor s, Tensor t, Tensor? c) -> ()",
            cutlass,
        ),
    ]:
        own.define(op + schema)
        own.impl(op, function, "CPU")
        own.impl(op, lambda *_: None, "Meta")
        setattr(getattr(torch.ops, library), op, getattr(torch.ops.stand_in, op))
    STATE["library"] = own
    torch.ops._xpu_C.fp8_gemm, torch.ops._xpu_C.fp8_gemm_w8a16 = onednn, onednn_w8a16
    if name == "cuda":
        module = importlib.import_module("vllm.third_party.deep_gemm")
        module.fp8_gemm_nt = deep_gemm
        module.transform_sf_into_required_layout = lambda sf, **_: sf
    torch._int_mm = noting("_int_mm", torch._int_mm, lambda a, _: len(a))
    InterpretedFunction.run = noting(
        lambda kernel, *_: kernel.fn.__name__,
        InterpretedFunction.run,
        lambda _, a=(), *__: len(a),
    )
