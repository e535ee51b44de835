"""The sampling policy that the worker sends with each `measure` request (docs/runners.md)."""

import json
import math
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

from .failure import Json


@dataclass(frozen=True)
class Policy:
    cache_multiple: float
    most_copies: int
    long_us: float
    most_burst: int
    rival_factor: float
    alternate_rounds: bool
    extra_launches: int
    shortest_burst_us: float
    longest_burst_us: float
    fewest_repeats: int
    most_repeats: int
    repeats_us: float
    cpu_most_repeats: int
    cpu_repeats_us: float
    eager_samples: int
    checked_launch_us: float

    def copies(self, size: int, cache_bytes: int) -> int:
        """How many different `size` bytes it takes to outsize the cache."""
        wanted = math.ceil(self.cache_multiple * cache_bytes / max(size, 1))
        return max(1, min(wanted, self.most_copies))

    def burst(self, launch_us: float, fastest_us: float, turns: int) -> int:
        """How many launches make one sample: whole rotations, where there is time for them."""
        # Rivals get bursts of the same length, and so the same bias.
        if launch_us < self.rival_factor * fastest_us:
            launch_us = fastest_us
        if launch_us >= self.long_us:
            return 1
        launch_us = max(launch_us, 1.0)
        if launch_us * turns > self.longest_burst_us:
            return math.ceil(self.longest_burst_us / launch_us)
        rotations = math.ceil(self.shortest_burst_us / (launch_us * turns))
        return turns * max(1, min(rotations, self.most_burst // turns))

    def repeats(self, launch_us: float, on_cpu: bool) -> int:
        """How many checked launches follow the timed ones."""
        budget_us = self.cpu_repeats_us if on_cpu else self.repeats_us
        fitting = int(budget_us / (launch_us + self.checked_launch_us))
        most = self.cpu_most_repeats if on_cpu else self.most_repeats
        return max(self.fewest_repeats, min(fitting, most))


@cache
def _standard(final: bool) -> Json:
    """The file that the worker's policy comes from, for callers that send none."""
    parts = json.loads((Path(__file__).parents[2] / "policy.json").read_bytes())
    return {**parts["both"], **parts["final" if final else "explore"]}


def policy_of(request: Json) -> Policy:
    given = request.get("policy") or _standard(bool(request.get("final")))
    return Policy(*(given[field.name] for field in fields(Policy)))
