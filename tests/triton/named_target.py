"""The real runner on a card that is not there, with real compiles for an H100.

A launch computes nothing. It advances a clock by 5 us a warp, or by half of that if its second
argument, the weights, was among the last few and so is in the cache. Python's own overhead is 30 us
a launch, which shows only where the card has no queue to work through.
"""

import contextlib
import os
import sys
from collections import deque
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "worker" / "runners" / "triton"))

HOST_US = 30
LOST_WARPS = 2  # a launch with this many loses the device
# This file also stands for the source of Intel's backend, and spells its modes as Triton 3.5 does.
GRF_MODES = "grf_mode == 'small' or grf_mode == 'large'"


class Card:
    def __init__(self):
        self.host_us = self.busy_until_us = 0.0
        self.cache = deque(maxlen=16)
        self.capturing = None
        self.lost = False

    def occupy(self, microseconds):
        self.busy_until_us = max(self.busy_until_us, self.host_us) + microseconds

    def execute(self, warps, weights):
        self.occupy(warps * (2.5 if weights in self.cache else 5))
        self.cache.append(weights)
        self.lost |= warps == LOST_WARPS

    def launcher(self, source, metadata):
        def launch(*arguments):
            assert len(arguments) == 9 + len(source.signature)
            weights = arguments[10]
            work = (metadata.num_warps, getattr(weights, "data_ptr", lambda: weights)())
            if self.capturing is None:
                self.host_us += HOST_US
                self.execute(*work)
            else:
                self.capturing.append(work)

        return launch

    def synchronize(self):
        if self.lost:
            raise RuntimeError("UR_RESULT_ERROR_DEVICE_LOST")
        self.host_us = max(self.host_us, self.busy_until_us)


card = Card()


class Event:
    def __init__(self, enable_timing):
        self.synchronize = card.synchronize

    def record(self):
        card.occupy(0)
        self.at_us = card.busy_until_us

    def query(self):
        return self.at_us <= card.host_us

    def elapsed_time(self, end):
        return (end.at_us - self.at_us) / 1e3


class Graph:
    def capture_begin(self, pool=None):
        card.capturing = self.work = []

    def capture_end(self):
        card.capturing = None

    def pool(self):
        return 1

    def replay(self):
        for work in self.work:
            card.execute(*work)


def pretend_torch(uuid="0a1b-2c3d"):
    import torch
    from tunefleet import adapter, devices

    torch.accelerator.device_index = contextlib.nullcontext
    properties = SimpleNamespace(major=9, minor=0, total_memory=80 << 30, uuid=uuid)
    vars(properties).update(L2_cache_size=1 << 20, last_level_cache_size=1 << 20)
    vars(properties).update(name="Test Graphics [0x1234]", driver_version="1.2.3")
    for api in (torch.cuda, torch.xpu):
        api.is_available = lambda: True
        api.get_device_properties = lambda index: properties
        api.Stream = api.set_stream = api.manual_seed = lambda *_: None
        api.memory_allocated = lambda: 0
        api.synchronize, api.Event = card.synchronize, Event
        api.CUDAGraph = api.XPUGraph = Graph
    devices.Device.hold = devices.XpuDevice.hold = lambda _, microseconds: card.occupy(microseconds)

    # Real tensors live on the host. Planned ones say that they are on the card, since vLLM asks.
    opened, placeholder, full = devices.Device.__init__, adapter._placeholder, torch.full

    def open_on_host(device, *given):
        opened(device, *given)
        device.torch = torch.device("cpu")

    devices.Device.__init__ = open_on_host
    adapter._placeholder = lambda *given: placeholder(*given[:2], torch.device("cuda", 0))
    torch.full = lambda *given, **named: full(*given, **{**named, "device": "cpu"})
    empty = torch.empty

    def empty_on_host(*given, device=None, **named):
        return empty(*given, device="cpu" if "cuda" in str(device) else device, **named)

    torch.empty = empty_on_host


def activate(target, local_bytes, loaded):
    """`loaded` is what loading any binary gives: two handles, its registers, and so on."""
    from triton.runtime import driver

    utils = SimpleNamespace(
        get_device_properties=lambda device: {"max_shared_mem": local_bytes},
        load_binary=lambda *_: loaded,
    )
    driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: target,
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            launcher_cls=card.launcher,
            utils=utils,
        )
    )


def pretend_driver():
    from triton.backends.compiler import GPUTarget

    sys.modules["triton.backends.intel"] = SimpleNamespace(compiler=sys.modules[__name__])
    activate(GPUTarget("cuda", 90, 32), 227 << 10, (1, 1, 64, 3, 1024))


if __name__ == "__main__":
    import main

    if sys.argv[1] == "measure":
        pretend_torch()
        pretend_driver()
    os._exit(main.main())
