"""prepare.py REQUEST: makes a model ready to be served, and writes its facts to `answer`.

A config.json without weights gets a folder of its own, with a generated tokenizer if it has none.
transformers takes seconds to import, so it is asked only for what the config does not say.
"""

import json
import sys
from pathlib import Path
from typing import Any

WEIGHTS = ("*.safetensors", "pytorch_model*.bin", "*.pt")
TOKENIZERS = ("tokenizer.json", "tokenizer.model", "tiktoken.model", "vocab.json", "tekken.json")
# vLLM has no LoRA for these, or needs more than a pair of matrices.
NOT_ADAPTED = ("lm_head", "gate", "router", "shared_expert_gate")

Config = dict[str, Any]


def text_part(config: Config) -> Config:
    return config.get("text_config") or config


def complete(config: Config) -> None:
    """Adds what vLLM insists on and a config that gives only dimensions leaves out."""
    quantisation = config.get("quantization_config") or {}
    if quantisation.get("quant_method") == "fp8":
        quantisation.setdefault("activation_scheme", "dynamic")
    if not config.get("architectures"):
        from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

        known = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config.get("model_type"))
        if not known:
            raise ValueError("the config has no architectures, and its model_type is not known")
        config["architectures"] = [known]


def load_config(folder: Path, trusted: bool) -> Any:
    from transformers import AutoConfig

    return AutoConfig.from_pretrained(folder, trust_remote_code=trusted).get_text_config()


def write_tokenizer(folder: Path, size: int) -> None:
    """Each token is a word, so that each gives the server some text to send."""
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {
            "type": "WordLevel",
            "vocab": {f"w{token}": token for token in range(size)},
            "unk_token": f"w{size - 2}",
        },
    }
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": f"w{size - 1}"}
    for name, content in (("tokenizer.json", tokenizer), ("tokenizer_config.json", settings)):
        (folder / name).unlink(missing_ok=True)  # It may be a link to the user's file.
        (folder / name).write_text(json.dumps(content))


def write_adapters(folder: Path, request: Config) -> list[str]:
    import torch
    from safetensors.torch import save_file
    from transformers import AutoModelForCausalLM

    rank, trusted = request["lora_rank"], request["trusted"]
    config = load_config(folder, trusted)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, trust_remote_code=trusted)
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear) and name.split(".")[-1] not in NOT_ADAPTED
    }
    settings = {
        "peft_type": "LORA",
        "r": rank,
        "lora_alpha": rank,
        "target_modules": sorted({name.split(".")[-1] for name in layers}),
    }
    adapters = [Path(request["scratch"], f"adapter-{n}") for n in range(request["adapters"])]
    torch.manual_seed(0)
    for adapter in adapters:
        # Small weights leave a real checkpoint's text readable.
        tensors = {
            f"base_model.model.{name}.lora_{side}.weight": (torch.randn(shape) / 200).bfloat16()
            for name, layer in layers.items()
            for side, shape in (("A", (rank, layer.in_features)), ("B", (layer.out_features, rank)))
        }
        adapter.mkdir()
        save_file(tensors, adapter / "adapter_model.safetensors")
        (adapter / "adapter_config.json").write_text(json.dumps(settings))
    return [str(adapter) for adapter in adapters]


def prepare(request: Config) -> Config:
    path = Path(request["config"]).absolute()
    config = json.loads(path.read_bytes())
    folder, alone = path.parent, path.name != "config.json"
    weights = [] if alone else [file for pattern in WEIGHTS for file in folder.glob(pattern)]
    if not weights:
        folder = Path(request["scratch"], "model")
        folder.mkdir()
        for file in [] if alone else path.parent.iterdir():
            if file != path and file.is_file():
                (folder / file.name).symlink_to(file)
        complete(config)
        (folder / "config.json").write_text(json.dumps(config))
    sizes = text_part(config)
    vocabulary = int(sizes.get("vocab_size") or load_config(folder, request["trusted"]).vocab_size)
    if not weights and not any((folder / name).exists() for name in TOKENIZERS):
        write_tokenizer(folder, vocabulary)
    return {
        "folder": str(folder),
        "has_weights": bool(weights),
        "lacks_processor": sizes is not config and not any(folder.glob("*processor_config.json")),
        "sizes": {key: value for key, value in sizes.items() if type(value) is int}
        | {"vocab_size": vocabulary},
        "adapters": write_adapters(folder, request) if request["adapters"] else [],
    }


if __name__ == "__main__":
    asked = json.loads(sys.argv[1])
    Path(asked["answer"]).write_text(json.dumps(prepare(asked)))
