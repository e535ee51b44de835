import triton
import triton.language as tl
from tunefleet.fp8_gemm import Fp8Gemm


@triton.jit
def gemm(a, b, a_scales, b_scales, out, M, N: tl.constexpr, K: tl.constexpr, FAULT: tl.constexpr):
    rows, columns, depth = tl.arange(0, 64)[:, None], tl.arange(0, N)[None, :], tl.arange(0, 128)
    inside = rows < M
    total = tl.zeros((64, N), tl.float32)
    for block in range(K // 128):
        left = tl.load(a + rows * K + block * 128 + depth[None, :], inside, 0.0)
        right = tl.load(b + columns * K + block * 128 + depth[:, None])
        scales = tl.load(a_scales + rows * (K // 128) + block, inside, 0.0)
        which = 0 if FAULT == "scale" else block
        total += (
            tl.dot(left, right) * scales * tl.load(b_scales + columns // 128 * (K // 128) + which)
        )
    if FAULT == "element":
        total = tl.where((rows == 17) & (columns == 40), total + 1.0, total)
    if FAULT == "row":
        inside &= rows != M - 1
    if FAULT == "after":
        tl.store(out + M * N, 1.0)
    if FAULT == "before":
        tl.store(out - 1, 1.0)
    tl.static_assert(FAULT != "raise", "a planted failure")
    tl.store(out + rows * N + columns, total, inside)


class Adapter(Fp8Gemm):
    def launch(self, config):
        m, (n, k) = len(self.a), self.b.shape
        out = self.cell.empty((m, n), self.dtype)
        for _ in range(3 if config["FAULT"] == "none" else 1):
            gemm[(1,)](self.a, self.b, self.a_scales, self.b_scales, out, m, n, k, **config)
        return out
