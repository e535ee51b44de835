"""Compares the runner's fallback stopwatch, events behind a full queue, with graph replay."""

import statistics
from concurrent.futures import ThreadPoolExecutor

from gpu_card import CORES, describe_card, numbers, parser, scratch, start_runner
from triton_runner import DENSE, cell, tiles

SHAPES = [(4096, 4096), (2112, 7168), (7168, 256)]
CONFIGS = [
    tiles(m, n, 128, 1, 4, stages) for m in (16, 64) for n in (32, 64, 128) for stages in (3, 5)
]
SAMPLES = 7


def medians(runner, where, candidates):
    answer = runner.send(DENSE, where, candidates, final=True)
    return [statistics.median(candidate["samples_us"]) for candidate in answer["candidates"]]


def main():
    flags = parser(__doc__)
    flags.add_argument("--batch-sizes", type=numbers, default=[16, 64, 256, 1024, 4096])
    options = flags.parse_args()
    card, folder = describe_card(), scratch()

    def start(method, slots):
        return start_runner(options.vllm, card, slots, folder, {"TUNEFLEET_TIMING": method})

    with ThreadPoolExecutor(2) as threads:
        graphs, events = threads.map(start, ("graph-replay", "queued-events"), (CORES, 0))
    cells = [cell(DENSE, m, N=n, K=k) for n, k in SHAPES for m in options.batch_sizes]
    with graphs, events:
        trials = [{**where, "config": config} for where in cells for config in CONFIGS]
        graphs.compile(DENSE, graphs.plan(DENSE, trials, final=True)["recipes"])
        print(f"{card['name']}: {len(CONFIGS)} configs a cell")
        print(f"{'N':>5} {'K':>5} {'M':>5} {'best by graph':>14} {'by events':>10} {'regret':>7}")
        regrets, ratios = [], []
        for where in cells:
            candidates = graphs.candidates(DENSE, where, CONFIGS, True, samples=SAMPLES)
            truth, fallback = medians(graphs, where, candidates), medians(events, where, candidates)
            regrets.append(truth[fallback.index(min(fallback))] / min(truth))
            ratios += [other / right for other, right in zip(fallback, truth, strict=True)]
            print(
                f"{where['problem']['N']:5} {where['problem']['K']:5} {where['batch']:5} "
                f"{min(truth):11.2f} us {min(fallback):7.2f} us {regrets[-1]:7.3f}"
            )
    print(f"events read {statistics.geometric_mean(ratios):.3f} of the graph's time")
    print(f"their picks: regret {statistics.geometric_mean(regrets):.4f}, worst {max(regrets):.3f}")


if __name__ == "__main__":
    main()
