"""The ways to time a launch (docs/measurement.md). All times are microseconds a launch."""

import time
from collections.abc import Callable
from typing import Any

from .devices import Device

# Makes one launch, on the copy of the weights that the argument names.
Subject = Callable[[int], object]
Sampler = Callable[[], float]

EAGER_BURST_US = 500.0
MAX_EAGER_BURST = 6
HOLD_US = 40.0
MAX_HOLD_US = 100_000.0


class Stopwatch:
    """The host's clock, which is all that the interpreter has."""

    method = "wall-clock"

    def __init__(self, device: Device) -> None:
        self._device = device
        self._turn = 0

    def single(self, subject: Subject) -> float:
        start = time.perf_counter()
        self._launch(subject, self._turn, 1)
        return (time.perf_counter() - start) * 1e6

    def sampler(self, subject: Subject, count: int, turns: int) -> Sampler:
        return lambda: self.single(subject)

    def eager(self, subject: Subject, launch_us: float) -> float:
        """The pace of launches from Python, as in a server without graphs."""
        return self.single(subject)

    def _launch(self, subject: Subject, first: int, count: int) -> None:
        for turn in range(first, first + count):
            subject(turn)
        self._turn = first + count


class EventStopwatch(Stopwatch):
    """Events around launches that were all queued while the card was kept busy."""

    method = "queued-events"

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._start = device.api.Event(enable_timing=True)
        self._end = device.api.Event(enable_timing=True)
        self._enqueue_us = 10.0

    def single(self, subject: Subject) -> float:
        return self._timed(lambda: self._launch(subject, self._turn, 1), 1)

    def sampler(self, subject: Subject, count: int, turns: int) -> Sampler:
        return lambda: self._timed(lambda: self._launch(subject, self._turn, count), count) / count

    def eager(self, subject: Subject, launch_us: float) -> float:
        count = max(2, min(round(EAGER_BURST_US / launch_us), MAX_EAGER_BURST))
        # One launch goes ahead, so that the span has no start from an empty queue in it.
        self._launch(subject, self._turn, 1)
        self._start.record()
        self._launch(subject, self._turn, count)
        self._end.record()
        self._end.synchronize()
        return float(self._start.elapsed_time(self._end)) * 1e3 / count

    def _timed(self, enqueue: Callable[[], object], calls: int) -> float:
        hold_us = HOLD_US + 1.5 * calls * self._enqueue_us
        while True:
            self._device.hold(hold_us)
            self._start.record()
            began = time.perf_counter()
            enqueue()
            self._end.record()
            queued_in_time = not self._start.query()
            host_us = (time.perf_counter() - began) * 1e6
            self._end.synchronize()
            elapsed_us: float = self._start.elapsed_time(self._end) * 1e3
            # One pause of the host must not lengthen every later hold.
            self._enqueue_us = min(host_us / calls, 1.5 * self._enqueue_us)
            # Otherwise the card may have waited for the host, inside the timed span.
            if queued_in_time or host_us < elapsed_us / 100 or hold_us >= MAX_HOLD_US:
                return max(elapsed_us, 0.001)
            hold_us = min(2 * max(hold_us, host_us), MAX_HOLD_US)


class GraphStopwatch(EventStopwatch):
    """Events around the replay of a graph of launches."""

    method = "graph-replay"

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        # Later graphs share this one's memory pool, which lasts only as long as a graph uses it.
        self._first_graph: Any = None

    def capture(self, enqueue: Callable[[], object]) -> Any:
        # torch's context manager would collect garbage and empty the allocator's cache each time.
        graph = getattr(self._device.api, self._device.graph_class)()
        graph.capture_begin(**({"pool": self._first_graph.pool()} if self._first_graph else {}))
        try:
            enqueue()
        finally:
            graph.capture_end()
        self._first_graph = self._first_graph or graph
        return graph

    def sampler(self, subject: Subject, count: int, turns: int) -> Sampler:
        if count == 1:
            return lambda: self.single(subject)
        # Whole rotations all start alike, so none finds its weights left in the cache by another.
        first = self._turn if count % turns else 0
        graph = self.capture(lambda: self._launch(subject, first, count))
        graph.replay()  # the first replay uploads it

        def sample() -> float:
            self._turn = first + count
            return self._timed(graph.replay, 1) / count

        return sample
