"""Models, file names and log lines to test with. Files are written in the working folder."""

import json
from pathlib import Path

from harness import ROOT, run_json

B70 = "Intel(R)_Arc(TM)_Pro_B70_Graphics"
BLOCK_FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
PACKAGE = "/opt/venv/lib/python3.12/site-packages/vllm/model_executor/layers"

# Each turns text into the bytes that some editor or shell saves.
ENCODINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16-without-bom": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
}


HYBRID = {
    "architectures": ["NemotronHForCausalLM"],
    "model_type": "nemotron_h",
    "torch_dtype": "bfloat16",
    "vocab_size": 1024,
    "hidden_size": 512,
    "intermediate_size": 1024,
    "num_hidden_layers": 4,
    "hybrid_override_pattern": "ME*M",
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "mamba_num_heads": 16,
    "mamba_head_dim": 64,
    "ssm_state_size": 128,
    "n_groups": 4,
    "n_routed_experts": 8,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 192,
    "moe_shared_expert_intermediate_size": 384,
    "mlp_hidden_act": "relu2",
}


def built_in(name, **changes):
    return {**json.loads((ROOT / "configs" / "models" / f"{name}.json").read_text()), **changes}


def save(content, name="model/config.json"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, (str, bytes)):
        content = json.dumps(content, indent=2)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def shapes_of(config, *flags):
    return run_json("shapes", "--model", save(config), *flags)


def dense(answer):
    return sorted((shape["N"], shape["K"]) for shape in answer["dense"])


def experts(answer):
    return [(shape["E"], shape["N"], shape["hidden"], shape["top_k"]) for shape in answer["moe"]]


def entries(answer, kernel):
    return [entry for job in answer["jobs"] if job["kernel"] == kernel for entry in job["problems"]]


def problems(answer, kernel):
    return [entry["problem"] for entry in entries(answer, kernel)]


def compressed_tensors(*groups, ignore=()):
    numbered = {f"group_{number}": group for number, group in enumerate(groups)}
    return {"quant_method": "compressed-tensors", "config_groups": numbered, "ignore": list(ignore)}


def integer_group(targets=("Linear",), **changes):
    weights = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 128, **changes}
    return {"targets": list(targets), "weights": weights, "input_activations": None}


def fp8_group(targets=("Linear",), **changes):
    weights = {"num_bits": 8, "type": "float", "strategy": "block", "block_structure": [128, 128]}
    inputs = {"num_bits": 8, "type": "float", "dynamic": True}
    return {"targets": list(targets), "weights": weights | changes, "input_activations": inputs}


def dense_name(n=576, k=2048, device=B70):
    return f"N={n},K={k},device_name={device},dtype=fp8_w8a8,block_shape=[128,128].json"


def moe_name(e=128, n=768, rest="", device=B70):
    return f"E={e},N={n},device_name={device}{rest}.json"


def missed(name):
    kernel, folder = ("MoE", "fused_moe") if name[0] == "E" else ("W8A8", "quantization/utils")
    return (
        f"(Worker_TP0 pid=412) WARNING 11-03 09:14:52 [utils.py:968] Using default {kernel} "
        f"config. Config file not found at {PACKAGE}/{folder}/configs/{name}\n"
    )


def loaded(path):
    return f"INFO 11-03 09:20:01 [fused_moe.py:1336] Using configuration from {path} for MoE.\n"
