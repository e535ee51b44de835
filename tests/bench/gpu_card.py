"""What the GPU benchmarks share: their flags, the card, and Triton's own JIT on every core."""

import argparse
import atexit
import gc
import json
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "worker" / "runners" / "triton")]

from triton_runner import CPU, Runner  # noqa: E402

CORES = len(os.sched_getaffinity(0))
BATCH_SIZES = [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096]


def numbers(text):
    return [int(word) for word in text.split(",")]


def parser(description):
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--vllm", help="an unpacked wheel or a checkout (default: installed)")
    return flags


def scratch():
    folder = Path(tempfile.mkdtemp(prefix="tunefleet-bench-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def describe_card():
    """The first card, as a worker would describe it to a runner."""
    if os.environ.get("TRITON_INTERPRET") == "1":
        return CPU
    import torch

    api = torch.xpu if torch.xpu.is_available() else torch.cuda
    if not api.is_available():
        sys.exit("torch finds no GPU; TRITON_INTERPRET=1 tries the benchmark out without one")
    backend = "xpu" if api is torch.xpu else "rocm" if torch.version.hip else "cuda"
    return {**CPU, "backend": backend, "name": api.get_device_name(0)}


def start_runner(vllm, card, slots, folder=None, env=None):
    runner = Runner(sys.executable, folder or scratch(), vllm, card, slots, env=env)
    if runner.opened["status"] != "ok":
        sys.exit(runner.opened["message"])
    return runner


class Build:
    """What Triton's JIT was about to compile."""

    def __init__(self, function, request):
        from triton.compiler import ASTSource
        from triton.runtime.jit import convert_to_tuple_if_list

        parts = (request["signature"], request["constants"], request["configs"][0])
        self.source = ASTSource(function, *parts)
        options = json.loads(request["specialization_data"])["options"]
        self.options = {name: convert_to_tuple_if_list(value) for name, value in options.items()}
        self.key = (self.source.hash(), str(self.options))


_forked = []


def _compile(index):
    import triton

    build, target, launcher = _forked[index]
    start = time.perf_counter()
    try:
        kernel = triton.compile(build.source, target=target, options=build.options)
        seconds = time.perf_counter() - start
        launcher(kernel.src, kernel.metadata)
    except Exception:
        # The launch compiles it again, and reports why.
        seconds = time.perf_counter() - start
    return seconds


class Card:
    """The card and the user's vLLM in this process, with no runner between them."""

    def __init__(self, vllm):
        if "TRITON_CACHE_DIR" not in os.environ:
            os.environ["TRITON_CACHE_DIR"] = str(scratch())
        os.environ.pop("VLLM_TUNED_CONFIG_FOLDER", None)
        from tunefleet.devices import open_device
        from tunefleet.vllm_source import Platform, Vllm

        self.description = describe_card()
        self.device = device = open_device(self.description)
        platform = Platform(device.backend, device.name, device.capability)
        self.vllm = Vllm(vllm, platform, device.architecture)
        versions = ", ".join(f"{name} {value}" for name, value in device.toolchain().items())
        print(f"{device.name}, {CORES} cores, vLLM {self.vllm.version}, {versions}", flush=True)

    def builds(self, call):
        """The binaries that `call` needs and that this process has not loaded. Launches nothing."""
        from triton import knobs

        found = []

        def note(fn, compile, **_):
            found.append(Build(fn.jit_function, compile))
            return True

        if not self.device.interpreted:
            knobs.runtime.jit_cache_hook = note
            try:
                call()
            finally:
                knobs.runtime.jit_cache_hook = None
        return found

    def compile(self, builds, processes=CORES):
        """Fills Triton's disk cache, and returns the seconds that each key took."""
        distinct = {build.key: build for build in builds}
        if not distinct:
            return {}
        import triton.compiler.code_generator  # noqa: F401
        from triton.runtime import cache, driver

        cache.triton_key()
        target, launcher = driver.active.get_current_target(), driver.active.launcher_cls
        _forked[:] = [(build, target, launcher) for build in distinct.values()]
        # A forked process must not free a tensor.
        gc.freeze()
        with multiprocessing.get_context("fork").Pool(processes) as pool:
            seconds = pool.map(_compile, range(len(distinct)), chunksize=1)
        return dict(zip(distinct, seconds, strict=True))
