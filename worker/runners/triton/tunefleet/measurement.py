"""One `measure` request: check the candidates, time them in rounds, and check them again."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle, islice

from torch import Tensor

from .failure import Failure, Json, describe
from .memory import FILLS
from .resident import Resident
from .runs import ConfigRun, Run, VendorRun, references_of
from .stock_run import LayerRun
from .stopwatch import EventStopwatch, Sampler, Stopwatch
from .validation import Inspection

# A lone launch reads this much longer than one in a burst, at most: events, a cold start.
SINGLE_LAUNCH_US = 5.0
SINGLE_LAUNCH_FACTOR = 1.1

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
    run: Run
    answer: Json
    wanted: int
    cutoff_us: float
    single_us: float = math.inf
    samples: list[float] = field(default_factory=list)
    inspection: Inspection | None = None  # kept while there are repeats to come
    scratch: set[int] = field(default_factory=set)  # the protected arguments that it writes

    def add(self, sample_us: float) -> None:
        self.samples.append(round(sample_us, 4))
        if self.samples[0] > self.cutoff_us:
            self.wanted = 1

    @property
    def unfinished(self) -> bool:
        return self.answer["status"] == "ok" and len(self.samples) < self.wanted


def _fills(count: int, start: int = 0) -> list[str]:
    return list(islice(cycle(FILLS), start, start + count))


class Measurement:
    """`options` are added to every launch, and `send` writes a line to the worker.

    `layer_run` makes the run of a request that is for a whole layer, and gives None for another.
    """

    def __init__(
        self,
        resident: Resident,
        stopwatch: Stopwatch,
        options: Json,
        seconds: Seconds,
        send: Callable[[Json], None],
        layer_run: Callable[[Json], LayerRun | None],
    ) -> None:
        self._layer_run = layer_run
        self._resident = resident
        self._policy = resident.host.policy
        self._stopwatch = stopwatch
        self._options = options
        self._seconds = seconds
        self._send = send
        self._running = -1

    def run(self, requests: list[Json], final: bool) -> list[Json]:
        answers: list[Json] = [{"status": "ok"} for _ in requests]
        candidates = []
        checking = any(request.get("check") for request in requests)
        if checking:
            # Unchecked trials are not audited, and what they have done is nobody's fault here.
            with self._seconds.spent_on("check"):
                self._resident.audit()
            with self._seconds.spent_on("reference"):
                references_of(self._resident)
        for index, request in enumerate(requests):
            with self._attending(index, answers[index]):
                candidates.append(self._prepare(index, request, answers[index]))
            if not checking and answers[index]["status"] == "ok":
                self._time_single(candidates[-1], final)
        if checking:
            # Timed launches wait until all checks are over, since each check needs sound inputs.
            self._each(candidates, lambda candidate: self._time_single(candidate, final))
        self._time_rounds(candidates, audited=False)
        if checking and self._policy.most_repeats:
            self._audit_timing(candidates)
            left = self._resident.touched()
            self._each(candidates, lambda candidate: self._check_again(candidate, left))
        self._each(candidates, self._time_eagerly)
        return answers

    def _each(self, candidates: list[Candidate], step: Callable[[Candidate], None]) -> None:
        for candidate in candidates:
            if candidate.answer["status"] == "ok":
                step(candidate)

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

    @contextmanager
    def _building(self, index: int) -> Iterator[None]:
        """Intel's driver compiles a binary as it is loaded, which can take minutes."""
        if self._resident.host.device.backend != "xpu":
            yield
            return
        self._send({"running": index, "building": True})
        try:
            yield
        finally:
            self._send({"running": index})

    def _prepare(self, index: int, request: Json, answer: Json) -> Candidate:
        run: Run
        with self._seconds.spent_on("load"), self._building(index):
            if layer := self._layer_run(request):
                run = layer
                layer.load(request.get("binaries", {}))
            elif request.get("config") is None:
                run = VendorRun(self._resident, self._resident.workload.vendor())
            else:
                run = ConfigRun(self._resident, request["config"], self._options)
                run.load(request.get("binaries", {}))
        cutoff_us = request.get("cutoff_us") or math.inf
        candidate = Candidate(index, request, run, answer, request.get("samples", 0), cutoff_us)
        answer.update(run.resources(), samples_us=candidate.samples)
        if request.get("check"):
            self._check(candidate)
        return candidate

    def _check(self, candidate: Candidate) -> None:
        """Exploring tries each fill once. A final leaves all but the first for its repeats."""
        run, thorough = candidate.run, self._policy.most_repeats > 0
        with self._seconds.spent_on("reference"):
            inspection = Inspection(run.checked_launch, run.references())
        check = {"reference": self._resident.folder.reference, "guards_intact": True}
        candidate.answer["check"] = check
        with self._inspecting(candidate, inspection):
            self._resident.reset()
            self._launch_checked(inspection, _fills(1 if thorough else len(FILLS)))
            check.update(run.further_figures())
            candidate.scratch = set(self._resident.touched())
        candidate.inspection = inspection if thorough else None

    def _check_again(self, candidate: Candidate, left: dict[int, Tensor]) -> None:
        """Its own scratch is as the timed launches `left` it; all else is as it was made."""
        inspection = candidate.inspection
        if inspection is None:
            return
        on_cpu = self._resident.host.device.interpreted
        count = self._policy.repeats(min(candidate.samples, default=math.inf), on_cpu)
        answer = candidate.answer
        with self._attending(candidate.index, answer), self._inspecting(candidate, inspection):
            self._resident.reset({at: left[at] for at in candidate.scratch & left.keys()})
            self._launch_checked(inspection, ["timed", *_fills(count - 1, start=1)])
            answer["check"]["conflicts"] = candidate.run.conflicts()
        candidate.inspection = None

    def _launch_checked(self, inspection: Inspection, befores: list[str]) -> None:
        inspection.run(befores)
        # Atomics, a race or a stale output: more launches tell which.
        if inspection.varies:
            inspection.run(_fills(self._policy.extra_launches))

    @contextmanager
    def _inspecting(self, candidate: Candidate, inspection: Inspection) -> Iterator[None]:
        """Whatever happens inside, the next candidate finds the inputs as they were made."""
        with self._seconds.spent_on("check"):
            try:
                yield
                candidate.answer["check"].update(inspection.report())
            finally:
                self._blame(candidate)

    def _blame(self, candidate: Candidate) -> None:
        if damage := self._resident.audit():
            candidate.answer.setdefault("check", {"guards_intact": True}).update(damage)
            candidate.wanted = 0

    def _audit_timing(self, candidates: list[Candidate]) -> None:
        """One audit covers all timed launches. If it finds damage, they are repeated with many."""
        with self._seconds.spent_on("check"):
            damaged = self._resident.audit()
        if damaged:
            for candidate in candidates:
                candidate.samples.clear()
            self._time_rounds(candidates, audited=True)

    def _time_single(self, candidate: Candidate, final: bool) -> None:
        """One launch settles a clear loser, and is already a fair sample of a long kernel."""
        if not candidate.wanted:
            return
        with self._attending(candidate.index, candidate.answer), self._seconds.spent_on("timing"):
            if candidate.run.cold:
                candidate.run.warm_up()
            single_us = candidate.single_us = self._stopwatch.single(candidate.run)
            hopeless = single_us > candidate.cutoff_us * SINGLE_LAUNCH_FACTOR + SINGLE_LAUNCH_US
            if hopeless or (single_us >= self._policy.long_us and not final):
                candidate.add(single_us)
        if isinstance(candidate.run, VendorRun):
            self._resident.rewind()

    def _time_rounds(self, candidates: list[Candidate], audited: bool) -> None:
        candidates = [candidate for candidate in candidates if candidate.unfinished]
        fastest_us = min((one.single_us for one in candidates if one.run.rival), default=0.0)
        turns = self._resident.cell.turns
        samplers: dict[int, Sampler] = {}
        while candidates:
            for candidate in candidates:
                with self._attending(candidate.index, candidate.answer):
                    if candidate.index not in samplers:
                        count = self._policy.burst(candidate.single_us, fastest_us, turns)
                        with self._seconds.spent_on("capture"):
                            samplers[candidate.index] = self._sampler(candidate.run, count, turns)
                    with self._seconds.spent_on("timing"):
                        candidate.add(samplers[candidate.index]())
                    if audited:
                        self._blame(candidate)
            candidates = [candidate for candidate in candidates if candidate.unfinished]
            # Each round runs the other way, so that a drifting clock favours no place in it.
            if self._policy.alternate_rounds:
                candidates.reverse()

    def _sampler(self, run: Run, count: int, turns: int) -> Sampler:
        try:
            return self._stopwatch.sampler(run, count, turns)
        except RuntimeError:
            if not run.may_refuse_capture:
                raise
            # A library may refuse to be captured, and a crash would restart the runner each time.
            return EventStopwatch(self._resident.host.device).sampler(run, count, turns)

    def _time_eagerly(self, candidate: Candidate) -> None:
        if not (candidate.request.get("eager") and candidate.samples) or self._options:
            return
        with self._attending(candidate.index, candidate.answer), self._seconds.spent_on("timing"):
            subject, launch_us = candidate.run.eager(), min(candidate.samples)
            count = 1 if launch_us >= self._policy.long_us else self._policy.eager_samples
            times = [self._stopwatch.eager(subject, launch_us) for _ in range(count)]
            candidate.answer["eager_us"] = [round(sample, 3) for sample in times]
