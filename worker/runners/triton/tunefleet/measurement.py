"""One `measure` request: check the candidates, then time them in interleaved rounds."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from .failure import Failure, Json, describe
from .resident import ConfigRun, Resident, VendorRun
from .stopwatch import LONG_US, EventStopwatch, Sampler, Stopwatch, burst_length

# A lone launch reads this much longer than one in a burst, at most: events, a cold start.
SINGLE_LAUNCH_US = 5.0
SINGLE_LAUNCH_FACTOR = 1.1
# Rivals within this factor of the fastest get bursts of the same length, and so the same bias.
RIVAL_FACTOR = 1.5
EAGER_SAMPLES = 3

PHASES = ("load", "inputs", "reference", "check", "capture", "timing")


class Seconds(dict[str, float]):
    def __init__(self) -> None:
        super().__init__(dict.fromkeys(PHASES, 0.0))

    @contextmanager
    def spent_on(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self[phase] += time.perf_counter() - start


@dataclass
class Candidate:
    index: int
    request: Json
    run: ConfigRun | VendorRun
    answer: Json
    wanted: int
    cutoff_us: float
    single_us: float = math.inf
    samples: list[float] = field(default_factory=list)

    def add(self, sample_us: float) -> None:
        self.samples.append(round(sample_us, 4))
        if self.samples[0] > self.cutoff_us:
            self.wanted = 1

    @property
    def unfinished(self) -> bool:
        return self.answer["status"] == "ok" and len(self.samples) < self.wanted


class Measurement:
    """`options` are added to every launch; `send` writes a line to the worker."""

    def __init__(
        self,
        resident: Resident,
        stopwatch: Stopwatch,
        options: Json,
        seconds: Seconds,
        send: Callable[[Json], None],
    ) -> None:
        self._resident = resident
        self._stopwatch = stopwatch
        self._options = options
        self._seconds = seconds
        self._send = send
        self._running = -1

    def run(self, requests: list[Json], final: bool) -> list[Json]:
        if any(request.get("check") for request in requests):
            with self._seconds.spent_on("reference"):
                assert self._resident.references
        answers: list[Json] = [{"status": "ok"} for _ in requests]
        candidates = []
        for index, request in enumerate(requests):
            with self._attending(index, answers[index]):
                candidates.append(self._prepare(index, request, answers[index], final))
        self._time_rounds([candidate for candidate in candidates if candidate.unfinished], final)
        for candidate in candidates:
            if candidate.request.get("eager") and candidate.samples and not self._options:
                self._time_eagerly(candidate)
        return answers

    @contextmanager
    def _attending(self, index: int, answer: Json) -> Iterator[None]:
        """Blames one candidate for whatever happens inside."""
        if index != self._running:
            self._running = index
            self._send({"running": index})
        try:
            yield
        except Failure as failure:
            answer.clear()
            answer.update(failure.answer())
        except Exception as error:
            status, fatal = self._resident.host.device.classify(error)
            if fatal:
                raise Failure(status, describe(error), fatal=True) from error
            answer.clear()
            answer.update(Failure(status, describe(error)).answer())

    def _prepare(self, index: int, request: Json, answer: Json, final: bool) -> Candidate:
        run: ConfigRun | VendorRun
        with self._seconds.spent_on("load"):
            if request.get("config") is None:
                run = VendorRun(self._resident)
            else:
                run = ConfigRun(self._resident, request["config"], self._options)
                run.load(request.get("binaries", {}))
        cutoff_us = request.get("cutoff_us") or math.inf
        candidate = Candidate(index, request, run, answer, request.get("samples", 0), cutoff_us)
        answer.update(run.resources(), samples_us=candidate.samples)
        if request.get("check"):
            with self._seconds.spent_on("check"):
                answer["check"] = run.check()
        if candidate.wanted:
            with self._seconds.spent_on("timing"):
                self._time_single(candidate, final)
        return candidate

    def _time_single(self, candidate: Candidate, final: bool) -> None:
        """One launch settles a clear loser, and is already a fair sample of a long kernel."""
        if candidate.run.cold:
            candidate.run.warm_up()
        single_us = candidate.single_us = self._stopwatch.single(candidate.run)
        if isinstance(candidate.run, VendorRun):
            self._resident.rewind()
        hopeless = single_us > candidate.cutoff_us * SINGLE_LAUNCH_FACTOR + SINGLE_LAUNCH_US
        if hopeless or (single_us >= LONG_US and not final):
            candidate.add(single_us)

    def _time_rounds(self, candidates: list[Candidate], final: bool) -> None:
        fastest_us = min((candidate.single_us for candidate in candidates), default=0.0)
        turns = self._resident.cell.turns
        samplers: dict[int, Sampler] = {}
        while candidates:
            for candidate in candidates:
                with self._attending(candidate.index, candidate.answer):
                    if candidate.index not in samplers:
                        rival = candidate.single_us < RIVAL_FACTOR * fastest_us
                        count = burst_length(
                            fastest_us if rival else candidate.single_us, turns, final
                        )
                        with self._seconds.spent_on("capture"):
                            samplers[candidate.index] = self._sampler(candidate.run, count, turns)
                    with self._seconds.spent_on("timing"):
                        candidate.add(samplers[candidate.index]())
            # Each round runs the other way, so that a drifting clock favours no place in it.
            candidates = [candidate for candidate in reversed(candidates) if candidate.unfinished]

    def _sampler(self, run: ConfigRun | VendorRun, count: int, turns: int) -> Sampler:
        try:
            return self._stopwatch.sampler(run, count, turns)
        except RuntimeError:
            if not isinstance(run, VendorRun):
                raise
            # A library may refuse to be captured, and a crash would restart the runner each time.
            return EventStopwatch(self._resident.host.device).sampler(run, count, turns)

    def _time_eagerly(self, candidate: Candidate) -> None:
        if candidate.answer["status"] != "ok":
            return
        with self._attending(candidate.index, candidate.answer), self._seconds.spent_on("timing"):
            subject, launch_us = candidate.run.eager(), min(candidate.samples)
            count = 1 if launch_us >= LONG_US else EAGER_SAMPLES
            times = [self._stopwatch.eager(subject, launch_us) for _ in range(count)]
            candidate.answer["eager_us"] = [round(sample, 3) for sample in times]
