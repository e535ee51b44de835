"""Estimates how long vLLM's dense tuning script takes, from a timed sample of its CUDA grid.

The script is not in vLLM's wheel, so this follows its method: one process compiles each config as
it meets it, then makes 5 warm-up calls and 10 timed ones, each after a synchronisation.
"""

import itertools
import math
import os
import random
import statistics
import time

from gpu_card import BATCH_SIZES, CORES, Card, numbers, parser, scratch
from triton_runner import DENSE, cell, tiles

AXES = (
    [16, 32, 64, 128, 256],
    [32, 64, 128, 256],
    [64, 128],
    [1, 16, 32, 64],
    [4, 8],
    [2, 3, 4, 5],
)
GRID = [tiles(*values) for values in itertools.product(*AXES)]
WARM_UPS, TIMED_CALLS = 5, 10


def is_heavy(config):
    """So many accumulators a thread take the compiler ten times as long or more."""
    return config["BLOCK_SIZE_M"] * config["BLOCK_SIZE_N"] >= 256 * 32 * config["num_warps"]


def timing_seconds(device, calls):
    from triton.runtime.errors import OutOfResources

    start = time.perf_counter()
    for call in calls:
        try:
            for turn in range(WARM_UPS + TIMED_CALLS):
                call()
                if turn >= WARM_UPS - 1:
                    device.synchronize()
        except OutOfResources:
            continue
    return time.perf_counter() - start


def main():
    flags = parser(__doc__)
    flags.add_argument("shapes", nargs="+", metavar="NxK")
    flags.add_argument("--light", type=int, default=24, help="light configs to sample")
    flags.add_argument("--heavy", type=int, default=3, help="heavy configs to sample")
    flags.add_argument("--batch-sizes", type=numbers, default=BATCH_SIZES)
    flags.add_argument("--seed", type=int, default=1)
    options = flags.parse_args()
    os.environ["TRITON_CACHE_DIR"] = str(scratch())
    card = Card(options.vllm)
    from gpu_layers import DenseLayer

    sizes = [numbers(shape.replace("x", ",")) for shape in options.shapes]
    layers = [DenseLayer(card, "", cell(DENSE, 1, N=n, K=k)["problem"]) for n, k in sizes]
    chance = random.Random(options.seed)
    strata, calls = {}, {}
    for name, count in (("heavy", options.heavy), ("light", options.light)):
        members = [index for index, one in enumerate(GRID) if is_heavy(one) == (name == "heavy")]
        strata[name] = (len(members), chance.sample(members, count))
        for index in strata[name][1]:
            cells = itertools.product(layers, options.batch_sizes)
            calls[index] = [layer.calls(batch, GRID[index])[0] for layer, batch in cells]
    builds = {
        index: {build.key: build for call in some for build in card.builds(call)}
        for index, some in calls.items()
    }
    # Half the cores, so that a compile runs about as fast as it would alone.
    every = [build for some in builds.values() for build in some.values()]
    seconds = card.compile(every, max(1, CORES // 2))

    total = variance = 0.0
    for name, (size, sample) in strata.items():
        compiling = [sum(seconds[key] for key in builds[index]) for index in sample]
        timing = [timing_seconds(card.device, calls[index]) for index in sample]
        both = [first + second for first, second in zip(compiling, timing, strict=True)]
        total += size * statistics.mean(both)
        variance += size**2 * statistics.variance(both) / len(sample)
        print(
            f"{len(sample)} of {size} {name} configs, each on average: "
            f"{statistics.mean(compiling):.2f} s compiling, {statistics.mean(timing):.2f} s timing"
        )
    print(
        f"EXTRAPOLATED to {len(GRID)} configs, {len(layers)} shapes and "
        f"{len(options.batch_sizes)} batch sizes: {total:.0f} s "
        f"(standard error {math.sqrt(variance):.0f} s)"
    )


if __name__ == "__main__":
    main()
