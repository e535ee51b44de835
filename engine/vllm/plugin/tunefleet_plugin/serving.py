"""Takes over the layers of a loaded model that have a table, and says so in one line."""

from pathlib import Path
from typing import Any

import torch
from vllm import envs
from vllm.config import set_current_vllm_config

from . import environment, int8, log, stand_aside, table
from .fp8 import BlockKernel, Fp8Layer
from .layer import Layer
from .routes import ROUTES, Route
from .table import Json, Table, Unusable, canonical

# Triton compiles apart for sizes that are 1 or a multiple of this.
SPECIALISATION = 16


def layer_of(module: Any) -> Layer | None:
    method = getattr(module, "scheme", None) or getattr(module, "quant_method", None)
    for kernel in getattr(method, "__dict__", {}).values():
        if isinstance(kernel, BlockKernel) and not getattr(module, "is_bmm", False):
            return Fp8Layer(module, kernel)
        if int8.takes(kernel):
            return int8.Int8Layer(module, kernel)
    return None


def _samples(found: Table) -> dict[int, Json]:
    """Batch sizes that between them reach every binary of every choice."""
    kinds = {}
    for entry in found.entries:
        for rows in range(entry["from"], entry["to"] + 1)[-2 * SPECIALISATION :]:
            if choice := found.choice(rows):
                sizes = (rows, rows + -rows % 4, rows + -rows % choice.get("pad", 1))
                even = [size % SPECIALISATION == 0 for size in sizes]
                kinds[canonical([choice, min((rows - 1).bit_length(), 7), even])] = rows, choice
    return dict(kinds.values())


def _warm_up(layer: Layer, route: Route, quantised: bool, rows: int) -> None:
    """The first request must compile nothing, and what would raise must do so here."""
    weight, scales, bias = layer.operands()
    tokens = torch.ones((rows, layer.problem["K"]), dtype=layer.dtype, device=weight.device)
    a, a_scales = layer.quantise(tokens) if quantised else (tokens, tokens)
    # A rank adds the bias or leaves it to another, and int8's kernel is compiled for either.
    for each in {None, bias}:
        route.chosen(rows)[0](a, weight, a_scales, scales, each)


def _prepare(layers: list[Layer], found: Table) -> tuple[str, bool]:
    """Registers the route of these layers, and gives the arguments of their `attach`."""
    if others := {layer.stock for layer in layers} - {found.stock}:
        raise Unusable(f"stock is {others.pop()} here, and was {found.stock} when they were tuned")
    samples = _samples(found)
    if not samples:
        raise Unusable("stock is the fastest")
    route, quantised = layers[0].route(list(samples.values()), found.choice)
    for layer in {layer.operands()[2] is None: layer for layer in layers}.values():
        for rows in samples:
            _warm_up(layer, route, quantised, rows)
    ROUTES[found.checksum] = route
    return found.checksum, quantised


def _usable_tables() -> dict[str, Table]:
    if envs.VLLM_BATCH_INVARIANT:
        raise Unusable("VLLM_BATCH_INVARIANT is set, and its choices change with the batch size")
    folder = Path(__file__).parent
    tables, here = table.read_all(folder), environment.describe()
    usable = {canonical(each.problem): each for each in tables if each.environment == here}
    if not tables:
        raise Unusable(f"{folder} has no table")
    if not usable:
        raise Unusable(environment.difference(tables[0].environment, here))
    return usable


def _take_layers(model: Any, tables: dict[str, Table]) -> None:
    shapes: dict[str, list[Layer]] = {}
    for layer in filter(None, map(layer_of, model.modules())):
        shapes.setdefault(canonical(layer.problem), []).append(layer)
    ready, taken = [], []
    left: dict[str, list[str]] = {}
    for key, layers in shapes.items():
        label = "{} of {N}x{K}".format(len(layers), **layers[0].problem)
        try:
            if key not in tables:
                raise Unusable("there is no table for this environment")
            route = _prepare(layers, tables[key])
        except Exception as error:
            reason = str(error) if isinstance(error, Unusable) else repr(error)[:200]
            left.setdefault(reason, []).append(label)
            continue
        ready += [(layer, route) for layer in layers]
        taken.append(f"{label} (table {tables[key].checksum[:8]})")
    rest = "; ".join(f"it leaves {', '.join(labels)}: {why}" for why, labels in left.items())
    if not taken:
        raise Unusable(rest or "the model has no dense layer in block FP8 or int8 that it can take")
    # vLLM hashes each of its variables into the key of its compile cache.
    envs.environment_variables["TUNEFLEET_PLUGIN_STATE"] = _compile_factor
    for layer, route in ready:
        layer.attach(*route)
    details = ", ".join(taken) + (f"; {rest}" if rest else "")
    log.info("tunefleet plugin took over %d layers: %s", len(ready), details)


def _compile_factor() -> str:
    return " ".join([environment.code_hash("*.py"), *sorted(ROUTES)])


def take_over(model: Any, vllm_config: Any) -> None:
    try:
        with set_current_vllm_config(vllm_config), torch.no_grad():
            _take_layers(model, _usable_tables())
    except Unusable as reason:
        # A draft model is loaded after its target, which the plugin goes on serving.
        if ROUTES:
            log.info("tunefleet plugin leaves a further model to stock: %s", reason)
        else:
            stand_aside(str(reason))
