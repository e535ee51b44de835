"""The real runner and real vLLM on a stand-in card (libraries.py), which STAND_IN names.

Beside the runner's operations it has `serve`: load a small model as a worker does, with whatever
plugin its Python path has, and run its linear layers under Dynamo at several batch sizes.
"""

import functools
import json
import logging
import os
import sys
import tempfile
import types
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "worker/runners/triton"), str(ROOT / "engine/vllm/inspector")]
os.environ.update(TRITON_INTERPRET="1", HF_HUB_OFFLINE="1", VLLM_TRITON_USE_TD="0")

# Its layers are 512x256 with a bias, 256x256, 768x256 and 256x384, each twice.
MODEL = {
    "architectures": ["Qwen2ForCausalLM"],
    "model_type": "qwen2",
    "torch_dtype": "bfloat16",
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "num_hidden_layers": 2,
    "max_position_embeddings": 128,
    "vocab_size": 256,
}
STOCK_LOAD = {}


class Lines(logging.Handler):
    def __init__(self):
        super().__init__()
        self.said = []

    def emit(self, record):
        self.said.append(record.getMessage())


def fill(model, _):
    import torch

    torch.manual_seed(1)
    for name, parameter in model.named_parameters():
        values = torch.empty(parameter.shape)
        if "scale" in name:
            parameter.data.copy_(values.uniform_(0.001, 0.003))
        else:
            parameter.data.copy_(values.normal_(0, 30 if parameter.element_size() == 1 else 1))


def load(config):
    import vllm.plugins
    from tunefleet_vllm import server
    from vllm.model_executor.model_loader.base_loader import BaseModelLoader
    from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader

    # As in a new process, no plugin has registered yet.
    BaseModelLoader.load_model = STOCK_LOAD.setdefault("method", BaseModelLoader.load_model)
    vllm.plugins.plugins_loaded = False
    vllm.plugins.load_general_plugins()
    config.load_config.device = "cpu"
    loader = DummyModelLoader(config.load_config)
    loader.load_weights = fill
    with server.first_rank(config):
        return loader.load_model(vllm_config=config, model_config=config.model_config)


def with_lora(module, config):
    """vLLM's own wrapper, with an adapter that adds to the output in place."""
    from vllm.lora.utils import from_layer

    def add_lora_linear(output, tokens, *_, **__):
        output += tokens[:, : output.shape[1]]

    layer = from_layer(module, 1, config.lora_config, [], config.model_config.hf_config)
    layer.set_mapping(types.SimpleNamespace(add_lora_linear=add_lora_linear))
    return layer.apply


def run_layer(apply, module, sizes):
    """Traced once, at the last size, and with no guards: as vLLM does."""
    import libraries
    import torch

    graphs = []

    def backend(graph, _):
        graphs.append([str(node.target) for node in graph.graph.nodes])
        return graph

    def forward(tokens):
        return apply(tokens, module.bias)

    # A full reset would make each load compile vLLM's own helpers again.
    torch._dynamo.reset_code(forward.__code__)
    options = {"guard_filter_fn": torch.compiler.skip_all_guards_unsafe}
    compiled = torch.compile(
        forward, backend=lambda *given, **_: backend(*given), fullgraph=True, options=options
    )
    calls, outputs = {}, []
    for rows in [sizes[-1], *sizes]:
        generator = torch.Generator().manual_seed(rows)
        tokens = torch.randn(rows, module.input_size_per_partition, generator=generator).bfloat16()
        if not graphs:
            torch._dynamo.mark_dynamic(tokens, 0)
        libraries.CALLS.clear()
        outputs.append(compiled(tokens).float())
        calls[rows] = list(libraries.CALLS)
    return calls, graphs, torch.cat(outputs)


def serve(request):
    import libraries
    import torch
    from tunefleet_vllm import server, stock
    from vllm import envs

    libraries.STATE["capturing"] = request.get("capturing", True)
    formats = {
        "fp8": stock.Layers.fp8_format([128, 128]),
        "int8": stock.Layers.channel_format("int"),
    }
    model_config = MODEL | {"quantization_config": formats[request.get("quant", "fp8")]}
    model_config |= request.get("model", {})
    lines = Lines()
    logging.getLogger("vllm.tunefleet").handlers = [lines]
    envs.environment_variables.pop("TUNEFLEET_PLUGIN_STATE", None)
    getattr(sys.modules.get("tunefleet_plugin.routes"), "ROUTES", {}).clear()
    variables = {"TUNEFLEET_PLUGIN": "", **request.get("variables", {})}
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, variables):
        Path(folder, "config.json").write_text(json.dumps(model_config))
        config = server.configure(folder, request.get("flags", []), enforce_eager=True)
        libraries.CALLS.clear()
        model = load(config)
        if request.get("draft"):
            Path(folder, "config.json").write_text(json.dumps(MODEL))
            load(server.configure(folder, [], enforce_eager=True))
        answer = {"warm_up": list(libraries.CALLS), "log": lines.said}
        answer["compile_factor"] = envs.compile_factors().get("TUNEFLEET_PLUGIN_STATE")
    if not request["sizes"]:
        return answer
    module = model.get_submodule(f"model.layers.1.{request['layer']}")
    with server.first_rank(config), torch.no_grad():
        apply = functools.partial(module.quant_method.apply, module)
        apply = with_lora(module, config) if config.lora_config else apply
        calls, graphs, output = run_layer(apply, module, request["sizes"])
        # The same layer without the plugin's hooks gives the reference.
        from tunefleet_plugin.serving import layer_of

        layer_of(module).detach()
        right = run_layer(apply, module, request["sizes"])[2]
    error = float(((output - right).norm(dim=1) / right.norm(dim=1)).max())
    return answer | {"calls": calls, "graphs": graphs, "error": error}


def pretend():
    import libraries

    libraries.install(os.environ["STAND_IN"])
    from tunefleet import session, stock

    usual = session.Session.operations
    session.Session.operations = lambda self: {**usual(self), "serve": serve}
    stock.StockVllm._why_absent = lambda _: None


if __name__ == "__main__":
    import main

    if sys.argv[1] == "measure":
        pretend()
    os._exit(main.main())
