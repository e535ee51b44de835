"""Times export folders against vLLM's default and its shipped files, with its own stopwatch."""

import json
import math
import statistics
import sys
import time
from pathlib import Path

from gpu_card import Card, parser

ROUNDS = 7
RETIMED_ROUNDS = 41
GRAPH_SECONDS = 1e-3
MISS = 1.03
BASELINES = ("default", "shipped")


def wall_seconds(device, call):
    device.synchronize()
    start = time.perf_counter()
    call()
    device.synchronize()
    return time.perf_counter() - start


def capture(device, calls):
    graph = getattr(device.api, device.graph_class)()
    graph.capture_begin()
    for call in calls:
        call()
    graph.capture_end()
    return graph


def stopwatch(device, rivals, rounds):
    """The median microseconds a call of each rival, from graphs replayed in turn with no pause."""
    once = [wall_seconds(device, calls[0]) for calls in rivals]
    if device.interpreted:
        return [seconds * 1e6 for seconds in once]
    repeats = max(1, round(GRAPH_SECONDS / min(once) / len(rivals[0])))
    graphs = [capture(device, calls * repeats) for calls in rivals]
    for graph in graphs:
        graph.replay()
    order = [(turn + step) % len(graphs) for turn in range(rounds) for step in range(len(graphs))]
    marks = [device.api.Event(enable_timing=True) for _ in range(len(order) + 1)]
    marks[0].record()
    for rival, mark in zip(order, marks[1:], strict=True):
        graphs[rival].replay()
        mark.record()
    device.synchronize()
    samples = [[] for _ in graphs]
    for rival, start, end in zip(order, marks, marks[1:], strict=False):
        samples[rival].append(start.elapsed_time(end) * 1e3 / (repeats * len(rivals[0])))
    return [statistics.median(some) for some in samples]


def time_cell(layer, batch, configs, rounds):
    """Microseconds by name. Names with the same config share one time."""
    spelt = {name: json.dumps(config, sort_keys=True) for name, config in configs.items()}
    rivals = {}
    for text in dict.fromkeys(spelt.values()):
        calls = layer.calls(batch, json.loads(text))
        try:
            for call in calls[:8]:
                call()
            rivals[text] = calls
        except Exception as error:
            print(f"{layer.label} M={batch}: {text} does not launch: {error}")
    times = stopwatch(layer.card.device, list(rivals.values()), rounds)
    by_config = dict(zip(rivals, times, strict=True))
    return {name: by_config[text] for name, text in spelt.items() if text in by_config}


def slowdown(times, name):
    return times[name] / min(times.get(baseline, math.inf) for baseline in BASELINES)


def contenders(layer, folders):
    """For each batch size of the first folder's file, the config of each name."""
    from tunefleet.vllm_source import nearest_entry

    files = {name: layer.load(name) for name in folders if (Path(name) / layer.name).exists()}
    if not all(files.values()):
        sys.exit(f"vLLM does not load {layer.name} on this card")
    files["shipped"] = layer.load(None)
    return {
        batch: {"default": None}
        | {name: nearest_entry(file, batch) for name, file in files.items() if file}
        for batch in files[folders[0]]
    }


def speed_up(cells, name, over):
    ratios = [
        cell["us"][over] / cell["us"][name] for cell in cells if {name, over} <= {*cell["us"]}
    ]
    return f"{statistics.geometric_mean(ratios):.3f}x ({len(ratios)})" if ratios else "-"


def report(cells, folders):
    labels = dict.fromkeys(cell["layer"] for cell in cells)
    for name in folders:
        own = [cell for cell in cells if name in cell["us"]]
        print(f"\n{name}: geometric mean speed-up (cells)\n{'':28} {'default':>14} {'shipped':>14}")
        for label in [*labels, "all"]:
            some = [cell for cell in own if label in ("all", cell["layer"])]
            print(f"{label:28}", *(f"{speed_up(some, name, over):>14}" for over in BASELINES))
        ranked = sorted(own, key=lambda cell: -slowdown(cell["us"], name))
        misses = sum(slowdown(cell["us"], name) > MISS for cell in own)
        print(f"cells more than {MISS - 1:.0%} slower than either, after retiming: {misses}")
        for cell in ranked[: max(misses, 1)]:
            ratio = slowdown(cell["us"], name)
            print(f"  {cell['layer']} M={cell['batch']} takes {ratio:.3f} of the better one's time")
        if name != folders[0]:
            print(f"over {folders[0]}: {speed_up(own, name, folders[0])}")


def main():
    flags = parser(__doc__)
    flags.add_argument("folders", nargs="+", help="export folders; the first decides the cells")
    flags.add_argument("--json", type=Path, help="a file for each cell's configs and times")
    options = flags.parse_args()
    card = Card(options.vllm)
    from gpu_layers import layers_of

    work = [
        (layer, batch, configs)
        for layer in layers_of(card, options.folders[0])
        for batch, configs in contenders(layer, options.folders).items()
    ]
    card.compile(
        build
        for layer, batch, configs in work
        for config in configs.values()
        for build in card.builds(layer.calls(batch, config)[0])
    )
    cells = []
    for layer, batch, configs in work:
        times = time_cell(layer, batch, configs, ROUNDS)
        retimed = any(slowdown(times, name) > MISS for name in times.keys() - {*BASELINES})
        if retimed:
            times = time_cell(layer, batch, configs, RETIMED_ROUNDS)
        place = {"layer": layer.label, "batch": batch}
        cells.append({**place, "us": times, "retimed": retimed, "configs": configs})
    if options.json:
        options.json.write_text(json.dumps(cells))
    report(cells, options.folders)


if __name__ == "__main__":
    main()
