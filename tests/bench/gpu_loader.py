"""Points vLLM's own loaders and launchers at exported files, and checks what they do."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path

from gpu_card import Card, parser, start_runner

TOLERANCE = 2e-2


def between(keys):
    """A batch size that is no multiple of 16 in each gap, and one past the last key."""
    sizes = {(low + high) // 2 | 1 for low, high in pairwise(keys)} | {keys[-1] + 3}
    return sorted(sizes - set(keys))


def logged(card, path):
    wanted = "Using configuration from"
    return any(wanted in line and str(path) in line for line in card.vllm.log.lines)


def same_binaries(runner, layer, entries, builds):
    """How many entries the runner, which times only what it planned, plans as vLLM builds them."""
    from tunefleet.recipe import decode

    if layer.card.device.interpreted:
        return 0
    cells = [{"problem": layer.problem, "batch": m, "config": entries[m]} for m in entries]
    plan = runner.plan(layer.kernel, cells, final=True)
    same = 0
    for batch, trial in zip(entries, plan["trials"], strict=True):
        recipes = [plan["recipes"][key] for key in trial.get("binaries", [])]
        planned = {(one["source_hash"], str(decode(one["options"]))) for one in recipes}
        same += planned == {build.key for build in builds[batch]}
    return same


def main():
    flags = parser(__doc__)
    flags.add_argument("folders", nargs="+", type=Path, help="export folders")
    options = flags.parse_args()
    card = Card(options.vllm)
    from gpu_layers import layers_of

    with ThreadPoolExecutor(1) as thread:
        starting = thread.submit(start_runner, options.vllm, card.description, 0)
        found = []
        for folder in options.folders:
            for layer in layers_of(card, folder):
                card.vllm.log.lines.clear()
                entries = layer.load(folder)
                if not entries or not logged(card, layer.name) or logged(card, card.vllm.package):
                    starting.result().close()
                    sys.exit(f"FAILED: vLLM's loader did not take {folder / layer.name}")
                sizes = [*entries, *between(list(entries))]
                builds = {m: card.builds(partial(layer.serve, m)) for m in sizes}
                found.append((folder, layer, entries, builds))
    with starting.result() as runner:
        same = [same_binaries(runner, *parts) for _, *parts in found]
    card.compile(build for *_, builds in found for some in builds.values() for build in some)

    passed = True
    print(f"{'file':28} {'log':>6} {'keys':>5} {'between':>8} {'worst error':>12} same binary")
    for (folder, layer, entries, builds), matching in zip(found, same, strict=True):
        layer.load(folder)
        errors = [layer.error(batch) for batch in builds]
        right = all(error < TOLERANCE for error in errors)
        passed &= right and (card.device.interpreted or matching == len(entries))
        print(
            f"{layer.label:28} {'Using':>6} {len(entries):5} {len(builds) - len(entries):8} "
            f"{max(errors):12.1e} {matching}/{len(entries)}{'' if right else '  WRONG'}"
        )
    print(*sorted(card.vllm.log.lines)[:1])
    print("passed" if passed else "FAILED")
    return not passed


if __name__ == "__main__":
    sys.exit(main())
