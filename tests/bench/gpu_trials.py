"""Drives the Triton runner as a campaign does, and shows where its seconds go.

Explores a fixed set of configs, then holds finals with the default, the shipped entry and the
vendor's library, at each batch size and at a ragged one. Exits with 1 if anything is wrong.
"""

import itertools
import json
import random
import statistics
import sys
import time
from collections import Counter, defaultdict
from contextlib import contextmanager

from gpu_card import BATCH_SIZES, CORES, describe_card, numbers, parser, start_runner
from triton_runner import DENSE, MOE, SOFTMAX, cell, passes, tiles

LLAMA = [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)]
ODD = [(576, 2048), (7168, 128), (7168, 1152), (2048, 10944)]
EXPERTS = {"E": 128, "N": 768, "hidden": 2048, "top_k": 8}
BLOCKS = {"quant": "fp8-block", "block_n": 128, "block_k": 128}
SUITES = {
    "llama": (DENSE, [{"N": n, "K": k} for n, k in LLAMA]),
    "odd": (DENSE, [{"N": n, "K": k} for n, k in ODD]),
    "moe": (MOE, [EXPERTS]),
    "moe-fp16-ep": (MOE, [{**EXPERTS, "E": 32, "ep": 4, "bias": 1, "dtype": "float16"}]),
    "moe-fp8-block": (MOE, [{**EXPERTS, **BLOCKS}]),
    "moe-fp8-tensor": (MOE, [{**EXPERTS, "quant": "fp8-tensor", "routing": "skewed"}]),
    "moe-w4a16": (MOE, [{**EXPERTS, "quant": "w4a16", "group_size": 128, "zero_points": 1}]),
    "moe-w8a16": (MOE, [{**EXPERTS, "quant": "w8a16"}]),
    "softmax": (SOFTMAX, [{"width": 4096}, {"width": 50257}]),
}
AXES = ([16, 32, 64, 128], [32, 64, 128], [128], [1, 16], [4, 8], [3, 4, 5])
TASK = 4
EXPLORE_SAMPLES, FINAL_SAMPLES, CUTOFF = 3, 9, 1.15


class Campaign:
    def __init__(self, runner, kernel):
        self.runner, self.kernel = runner, kernel
        self.seconds, self.trials = defaultdict(Counter), Counter()
        self.outcomes, self.worst = Counter(), Counter()

    @contextmanager
    def spending(self, phase, part):
        start = time.perf_counter()
        yield
        self.seconds[phase][part] += time.perf_counter() - start

    def prepare(self, phase, work):
        """`work` is (cell, config) pairs. Returns the candidate of each."""
        with self.spending(phase, "plan"):
            trials = [{**where, "config": config} for where, config in work if config]
            plan = self.runner.plan(self.kernel, trials, phase != "explore")
        with self.spending(phase, "compile"):
            built = self.runner.compile(self.kernel, plan["recipes"])
        for answer in [*plan["trials"], *built.values()]:
            assert answer["status"] == "ok", answer
        print(f"{phase}: {len(built)} binaries", flush=True)
        keys = iter(trial["binaries"] for trial in plan["trials"])
        folders = [self.runner.folders(next(keys) if config else []) for _, config in work]
        return [{"config": c, "binaries": f} for (_, c), f in zip(work, folders, strict=True)]

    def measure(self, phase, where, candidates):
        """The median time of each candidate, infinite where there is none."""
        with self.spending(phase, "measure"):
            answer = self.runner.send(self.kernel, where, candidates, phase != "explore")
        assert answer["status"] == "ok", (where, answer)
        self.seconds[phase].update(answer["seconds"])
        self.trials[phase] += len(candidates)
        for found in answer["candidates"]:
            if "check" in found:
                self.worst |= {k: v for k, v in found["check"].items() if isinstance(v, float)}
            status = "wrong" if "check" in found and not passes(found["check"]) else found["status"]
            self.outcomes[status, found.get("message", "")[:160]] += 1
        return [
            statistics.median(found.get("samples_us") or [float("inf")])
            for found in answer["candidates"]
        ], answer["candidates"]

    def explore(self, cells, configs):
        """The configs of each cell, fastest first."""
        prepared = iter(self.prepare("explore", list(itertools.product(cells, configs))))
        waiting = [list(itertools.islice(prepared, len(configs))) for _ in cells]
        times, checked = [[] for _ in cells], set()
        for first in range(0, len(configs), TASK):
            for where, candidates, seen in zip(cells, waiting, times, strict=True):
                task = candidates[first : first + TASK]
                for candidate in task:
                    candidate["samples"] = EXPLORE_SAMPLES
                    candidate["check"] = not checked.issuperset(candidate["binaries"])
                    candidate["cutoff_us"] = CUTOFF * min([*seen, 1e9])
                    checked.update(candidate["binaries"])
                seen += self.measure("explore", where, task)[0]
        return [[configs[seen.index(us)] for us in sorted(seen)] for seen in times]

    def finals(self, phase, cells, fields):
        work = [(where, one) for where, field in zip(cells, fields, strict=True) for one in field]
        prepared = iter(self.prepare(phase, work))
        settings = {"samples": FINAL_SAMPLES, "check": True, "eager": phase == "final"}
        for where, field in zip(cells, fields, strict=True):
            candidates = [{**one, **settings} for one in itertools.islice(prepared, len(field))]
            yield where, *self.measure(phase, where, candidates)

    def report(self):
        for phase, seconds in self.seconds.items():
            parts = ", ".join(f"{part} {value:.2f}" for part, value in seconds.items())
            each = 1e3 * (seconds["plan"] + seconds["measure"]) / self.trials[phase]
            print(f"{phase}: {self.trials[phase]} trials, {each:.2f} ms each; seconds: {parts}")
        print("worst errors:", ", ".join(f"{k} {v:.1e}" for k, v in self.worst.items()))
        for (status, message), count in self.outcomes.items():
            print(f"{count:6} {status} {message}")


def configs_for(kernel, count):
    if kernel == SOFTMAX:
        return [{"BLOCK": size, "num_warps": warps} for size in (1024, 4096) for warps in (4, 8)]
    return random.Random(1).sample([tiles(*values) for values in itertools.product(*AXES)], count)


def run_suite(runner, name, options):
    kernel, problems = SUITES[name]
    cells = [cell(kernel, m, **problem) for problem in problems for m in options.batch_sizes]
    campaign = Campaign(runner, kernel)
    with campaign.spending("explore", "survey"):
        survey = runner.survey(kernel, cells)
    assert survey["status"] == "ok", survey
    print(f"== {name}: {len(cells)} cells, {survey['timing']}, {survey['toolchain']}")
    ranked = campaign.explore(cells, configs_for(kernel, options.configs))
    default = json.loads((kernel / "kernel.json").read_text()).get("default")
    fields = [
        [best[0], plan.get("default", default), None, plan.get("shipped", best[1]), *best[2:4]]
        for best, plan in zip(ranked, survey["plans"], strict=True)
    ]
    for where, times, found in campaign.finals("final", cells, fields):
        if options.verbose:
            sizes = [value for value in where["problem"].values() if isinstance(value, int)][:2]
            samples, eager = found[0]["samples_us"], min(found[0]["eager_us"])
            print(
                f"{sizes} M={where['batch']}: best {times[0]:.2f} us "
                f"({min(samples):.2f} to {max(samples):.2f}, eager {eager:.1f}), "
                f"default {times[1]:.2f}, vendor {times[2]:.2f}"
            )
    ragged = [{**where, "batch": where["batch"] + 1} for where in cells]
    list(campaign.finals("ragged", ragged, [field[:2] for field in fields]))
    campaign.report()
    return {status for status, _ in campaign.outcomes} <= {"ok", "unsupported", "out_of_resources"}


def main():
    flags = parser(__doc__)
    flags.add_argument("suites", nargs="+", choices=SUITES)
    flags.add_argument("--configs", type=int, default=24)
    flags.add_argument("--batch-sizes", type=numbers, default=BATCH_SIZES)
    flags.add_argument("--slots", type=int, default=CORES, help="compile processes")
    flags.add_argument("--verbose", action="store_true", help="show each final")
    options = flags.parse_args()
    card, start = describe_card(), time.perf_counter()
    passed = True
    with start_runner(options.vllm, card, options.slots) as runner:
        print(f"{card['name']}: runners open after {time.perf_counter() - start:.1f} s")
        for name in options.suites:
            try:
                passed &= run_suite(runner, name, options)
            except AssertionError as error:
                passed = False
                print(f"{name} FAILED: {error}")
    return not passed


if __name__ == "__main__":
    sys.exit(main())
