"""Small known computations that show what works on this card."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable

import torch
import triton
import triton.language as tl
from triton.compiler import make_backend
from triton.runtime import driver

from . import fp8
from .devices import Device
from .failure import Failure, Json, Unsupported, describe
from .memory import Guarded, fingerprints, guards_broken
from .recording import Recorder
from .replay import DirectLaunch
from .stopwatch import EventStopwatch, GraphStopwatch, Stopwatch
from .validation import Inspection, Reference

NATIVE_CODE = {"generate_native_code": True}
# Far more than any cache holds.
READ_BYTES = 1 << 30


@triton.jit
def add_one(values, SIZE: tl.constexpr):  # type: ignore[no-untyped-def]
    places = values + tl.arange(0, SIZE)
    # A reduction across warps needs local memory, as real kernels do.
    tl.store(places, tl.max(tl.load(places), 0) + 1)


def require_triton(device: Device) -> None:
    """Triton builds its helpers on first use, where a failure would look like vLLM's."""
    if device.backend != "xpu":
        return
    try:
        _ = driver.active.utils
        make_backend(driver.active.get_current_target())
    except Exception as error:
        raise Unsupported(
            f"Triton cannot use the card ({describe(error)}). It needs oneAPI's SYCL headers, g++ "
            "and libze-dev: run in the shell from which you start vLLM, after any setvars.sh"
        ) from error


def selftest(device: Device) -> None:
    """A product of small integers, which is exact on any hardware."""
    left = (torch.arange(128 * 128) * 7 % 11).reshape(128, 128).float()
    on_card = left.to(device.torch)
    if not torch.equal((on_card @ on_card.t()).cpu(), left @ left.t()):
        raise Failure("wrong", "the card got a known matrix product wrong")


def warm_up(device: Device) -> None:
    """Has torch load the kernels that inputs and checks use, which is slow on a cold disk."""
    codes = torch.empty((32, 48), dtype=device.fp8, device=device.torch)
    fp8.fill_values(codes)
    scales = torch.empty((2, 3), device=device.torch)
    fp8.fill_scales(1.0)(scales)
    values = fp8.dequantize(codes, scales, 16, 16)
    product = values[:24] @ values.t()
    Inspection(lambda _: [product.bfloat16()], [Reference(product)]).run(["nan", "positive"])
    memory = Guarded(1024, device.torch)
    prints = fingerprints([memory])
    torch.cat([guards_broken([memory]), (prints != prints.clone()).any(1)]).tolist()


def memory_speed(device: Device, stopwatch: Stopwatch) -> float | None:
    """The fastest that the card was seen to read its memory, in GB/s."""
    if device.interpreted:
        return None
    try:
        values = torch.rand(READ_BYTES // 4, device=device.torch)
    except torch.OutOfMemoryError:
        return None
    # Random values, since a card may compress constant ones.
    fastest_us = min(stopwatch.single(lambda _: values.sum()) for _ in range(5))
    return READ_BYTES / fastest_us / 1e3


def _counts(
    device: Device, recorder: Recorder, options: Json, run_twice: Callable[[DirectLaunch], None]
) -> bool:
    """Whether a Triton kernel built with `options` really runs twice under `run_twice`."""
    try:
        values = torch.zeros(1024, dtype=torch.int32, device=device.torch)
        _, (launch,) = recorder.record(lambda: add_one[(1,)](values, SIZE=1024), options)
        launch.binary.build_here()
        direct = DirectLaunch(launch, {})
        direct(0)
        run_twice(direct)
        device.synchronize()
        return bool((values == 3).all())
    except Exception as error:
        print(f"tunefleet: a probe of the card failed: {describe(error)}", file=sys.stderr)
        return False


def choose_stopwatch(device: Device, recorder: Recorder) -> Stopwatch:
    wanted = os.environ.get("TUNEFLEET_TIMING") or None
    if wanted not in (None, GraphStopwatch.method, EventStopwatch.method):
        raise Unsupported(
            f"TUNEFLEET_TIMING must be {GraphStopwatch.method} or {EventStopwatch.method}"
        )
    if device.interpreted:
        return Stopwatch(device)
    if wanted == EventStopwatch.method or not hasattr(device.api, device.graph_class):
        return EventStopwatch(device)
    stopwatch = GraphStopwatch(device)

    def replay_twice(launch: DirectLaunch) -> None:
        # Every graph after the first shares its pool, so the second is the one to try.
        stopwatch.capture(lambda: launch(0))
        graph = stopwatch.capture(lambda: launch(0))
        graph.replay()
        graph.replay()

    # XPU graphs are young, and whether they take Triton's launches depends on three versions.
    if device.backend == "xpu" and not _counts(device, recorder, {}, replay_twice):
        return EventStopwatch(device)
    return stopwatch


def ocloc_version(device: Device) -> dict[str, str]:
    if device.backend != "xpu" or shutil.which("ocloc") is None:
        return {}
    printed = subprocess.run(["ocloc", "--version"], capture_output=True, text=True, check=False)
    version = re.search(r"\d[\d.]+", printed.stdout)
    return {"ocloc": version[0] if version else "unknown"}


def runs_native_code(device: Device, recorder: Recorder) -> bool:
    """Whether the pool can make machine code with ocloc that this card runs.

    Otherwise Intel's driver compiles each binary as it is loaded, while the card stands idle.
    """

    def launch_twice(launch: DirectLaunch) -> None:
        launch(0)
        launch(0)

    return _counts(device, recorder, NATIVE_CODE, launch_twice)
