"""Real servers with and without the plugin, on random weights: gpu_plugin.py MODEL SITE SITE

MODEL is a block-FP8 Qwen3's folder, of which a checkpoint with four layers is made. The sites are
the --out of `tune --plugin`, as it is and under VLLM_USE_DEEP_GEMM=0. It prints how far the
servers' logits are from each other, and what the plugin logged: also under LoRA, with a damaged
table, with one from another environment, and on the compile cache of another server.
"""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

VOCABULARY, LAYERS, STEPS = 256, 4, 6
LOADS = [(1, 5), (1, 16), (1, 511), (8, 3), (32, 1), (7, 511)]  # users, and tokens of each prompt
FLAGS = f"""--max-model-len 1024 --max-num-seqs 32 --max-num-batched-tokens 4096
    --no-enable-prefix-caching --cudagraph-capture-sizes 1 8 16 32 --kv-cache-memory-bytes 600000000
    --gpu-memory-utilization 0.06 --max-logprobs {VOCABULARY} --logprobs-mode raw_logits
    --return-tokens-as-token-ids --served-model-name model --host 127.0.0.1""".split()  # noqa: SIM905
CUTLASS = {"VLLM_USE_DEEP_GEMM": "0"}
RANK = 16


def quantised(name, n, k):
    blocks = (torch.randn(n, k, device="cuda") * k**-0.5).view(n // 128, 128, k // 128, 128)
    scales = blocks.abs().amax((1, 3), keepdim=True) / 448
    codes = (blocks / scales).to(torch.float8_e4m3fn).view(n, k)
    return {f"{name}.weight": codes, f"{name}.weight_scale_inv": scales[:, 0, :, 0].contiguous()}


def make_adapter(folder, shapes):
    tensors = {}
    for layer in range(LAYERS):
        for name, (n, k) in shapes.items():
            prefix = f"base_model.model.model.layers.{layer}.{name}_proj"
            tensors[f"{prefix}.lora_A.weight"] = (torch.randn(RANK, k) * k**-0.5).bfloat16()
            tensors[f"{prefix}.lora_B.weight"] = (torch.randn(n, RANK) * 0.1).bfloat16()
    targets = [f"{name.partition('.')[2]}_proj" for name in shapes]
    folder.mkdir()
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"r": RANK, "lora_alpha": RANK, "target_modules": targets}
    (folder / "adapter_config.json").write_text(json.dumps(config))


def make_checkpoint(source, folder):
    config = json.loads((source / "config.json").read_text())
    config |= {"num_hidden_layers": LAYERS, "vocab_size": VOCABULARY}
    config |= {"bos_token_id": 0, "eos_token_id": 0, "layer_types": None}
    hidden, inner, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    shapes = {"self_attn.q": (queries, hidden), "self_attn.o": (hidden, queries)}
    shapes |= dict.fromkeys(("self_attn.k", "self_attn.v"), (keys, hidden))
    shapes |= {"mlp.gate": (inner, hidden), "mlp.up": (inner, hidden), "mlp.down": (hidden, inner)}
    norms = dict.fromkeys(("input_layernorm", "post_attention_layernorm"), hidden)
    norms |= dict.fromkeys(("self_attn.q_norm", "self_attn.k_norm"), head)
    torch.manual_seed(1)
    tensors = {
        "model.embed_tokens.weight": torch.randn(VOCABULARY, hidden).bfloat16(),
        "lm_head.weight": (torch.randn(VOCABULARY, hidden) * hidden**-0.5).bfloat16(),
        "model.norm.weight": torch.ones(hidden).bfloat16(),
    }
    for layer in range(LAYERS):
        for name, shape in shapes.items():
            tensors |= quantised(f"model.layers.{layer}.{name}_proj", *shape)
        for name, size in norms.items():
            tensors[f"model.layers.{layer}.{name}.weight"] = torch.ones(size).bfloat16()
    folder.mkdir()
    save_file({name: each.cpu() for name, each in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    make_adapter(folder.with_name("adapter"), shapes)
    words = Tokenizer(models.WordLevel({f"w{i}": i for i in range(VOCABULARY)}, "w0"))
    PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)


def spoilt(site, copy, edit):
    shutil.copytree(site, copy)
    for path in copy.glob("tunefleet_plugin/choices=*.json"):
        path.write_text(edit(path.read_text()))
    return copy


def from_another_torch(text):
    table = json.loads(text)
    del table["checksum"]
    table["environment"]["torch"] = "2.9.0"
    canonical = json.dumps(table, sort_keys=True, separators=(",", ":")).encode()
    return json.dumps(table | {"checksum": hashlib.blake2b(canonical, digest_size=16).hexdigest()})


class Server:
    def __init__(self, name, port, work, variables, site=None, flags=(), cache=None):
        self.model = "adapter" if "--enable-lora" in flags else "model"
        self.name, self.url, self.log = name, f"http://127.0.0.1:{port}", work / f"{port}.log"
        path = os.pathsep.join(map(str, filter(None, [site, os.environ.get("PYTHONPATH")])))
        cache = work / "caches" / (cache or name).replace(" ", "-")
        env = os.environ | variables | {"PYTHONPATH": path, "VLLM_CACHE_ROOT": str(cache)}
        command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", work / "model"]
        self.process = subprocess.Popen(
            [*command, *FLAGS, *flags, "--port", str(port)],
            env=env,
            stdout=self.log.open("w"),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def logits(self):
        """Every step is made to choose one token, so that all servers see the same text."""
        while "Application startup complete" not in self.log.read_text():
            assert self.process.poll() is None, self.log.read_text()[-3000:]
            time.sleep(1)
        rows = []
        for users, length in LOADS:
            seeded = torch.Generator().manual_seed(users * length)
            prompts = torch.randint(1, VOCABULARY, (users, length), generator=seeded).tolist()
            body = {"model": self.model, "prompt": prompts, "max_tokens": STEPS, "temperature": 0}
            body |= {"logprobs": VOCABULARY, "allowed_token_ids": [5]}
            request = urllib.request.Request(
                f"{self.url}/v1/completions",
                json.dumps(body).encode(),
                {"Content-Type": "application/json"},
            )
            for choice in json.load(urllib.request.urlopen(request))["choices"]:
                for step in choice["logprobs"]["top_logprobs"]:
                    rows.append([step[f"token_id:{i}"] for i in range(VOCABULARY)])
        return torch.tensor(rows)


def run_together(arms, work, logits):
    first_port = 21000 + len(logits)
    servers = [Server(name, first_port + i, work, *arms[name]) for i, name in enumerate(arms)]
    try:
        for server in servers:
            logits[server.name] = server.logits()
            marks = ("tunefleet plugin", "during infer", "Directly load")
            lines = server.log.read_text().splitlines()
            said = [line for line in lines if any(mark in line for mark in marks)]
            print(server.name, "served", *said, sep="\n    ", flush=True)
    finally:
        for server in servers:
            if server.process.poll() is None:
                os.killpg(server.process.pid, signal.SIGKILL)
                server.process.wait()


def compare(logits, *pairs):
    for one, other in pairs:
        errors = (logits[one] - logits[other]).norm(dim=1) / logits[other].norm(dim=1)
        print(f"{one} against {other}: mean {errors.mean():.4f}, worst {errors.max():.4f}")


def main(source, on_deep_gemm, on_cutlass):
    work, logits = Path(tempfile.mkdtemp(prefix="tunefleet-")), {}
    make_checkpoint(source, work / "model")
    damaged = spoilt(on_cutlass, work / "damaged", lambda text: text[:-99])
    elsewhere = spoilt(on_cutlass, work / "elsewhere", from_another_torch)
    lora = ["--enable-lora", "--lora-modules", f"adapter={work}/adapter"]
    arms = {
        "DeepGEMM": ({},),
        "CUTLASS": (CUTLASS,),
        "Triton": (CUTLASS, None, ["--linear-backend", "triton"]),
        "plugin on DeepGEMM": ({}, on_deep_gemm),
        "plugin on CUTLASS": (CUTLASS, on_cutlass),
        "elsewhere": (CUTLASS, elsewhere),
        "LoRA": (CUTLASS, None, lora),
        "plugin under LoRA": (CUTLASS, on_cutlass, lora),
    }
    run_together(arms, work, logits)
    compare(logits, *((name, "CUTLASS") for name in ("DeepGEMM", "Triton", "elsewhere", "LoRA")))
    compare(logits, ("plugin on DeepGEMM", "DeepGEMM"), ("plugin on CUTLASS", "CUTLASS"))
    compare(logits, ("plugin under LoRA", "LoRA"))
    restarts = {
        "restarted": ({}, on_deep_gemm, [], "plugin on DeepGEMM"),
        "newly installed": ({}, on_deep_gemm, [], "DeepGEMM"),
        "damaged": (CUTLASS, damaged, [], "plugin on CUTLASS"),
    }
    run_together(restarts, work, logits)
    compare(logits, *((name, "plugin on DeepGEMM") for name in ("restarted", "newly installed")))
    compare(logits, ("damaged", "CUTLASS"))


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
