"""pack_weights.py LIBRARY FOLDER...: completes each case of run_on_files with tensors that
compressed-tensors packed, and with torch's product as `expected`."""

import importlib.util
import json
import sys
from pathlib import Path

import torch


def load_packer(library):
    """Importing the whole package would need transformers."""
    path = library / "compressed_tensors" / "compressors" / "pack_quantized" / "helpers.py"
    spec = importlib.util.spec_from_file_location("helpers", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.pack_to_int32


def make_tensors(pack, m, N, K, bits, group_size, zero_points, g_idx, dtype):
    dtype = getattr(torch, dtype)
    half = 1 << (bits - 1)
    groups = torch.arange(K, dtype=torch.int32) // (group_size or K)
    shape = (N, int(groups[-1]) + 1)
    quantised = torch.randint(-half, half, (N, K), dtype=torch.int8)
    points = torch.randint(-half, half, shape, dtype=torch.int8) * zero_points
    scales = ((0.1 + torch.rand(shape)) / half).to(dtype)
    a = torch.randn(m, K).to(dtype)
    tensors = {"a": a, "weight_packed": pack(quantised, bits), "weight_scale": scales}
    if zero_points:
        tensors["weight_zero_point"] = pack(points, bits, packed_dim=0)
    if g_idx:
        groups = groups[torch.randperm(K)]
        tensors["weight_g_idx"] = groups[None]
    weights = (quantised.double() - points.double()[:, groups]) * scales.double()[:, groups]
    return tensors, (a.double() @ weights.T).float()


def main(library, *folders):
    torch.manual_seed(0)
    pack = load_packer(library)
    for folder in folders:
        cell = json.loads((folder / "cell.json").read_text())
        tensors, expected = make_tensors(pack, cell["batch"], **cell["problem"])
        cell["shapes"] = {name: list(tensor.shape) for name, tensor in tensors.items()}
        (folder / "cell.json").write_text(json.dumps(cell))
        for name, tensor in {**tensors, "expected": expected}.items():
            (folder / name).write_bytes(tensor.flatten().view(torch.uint8).numpy().tobytes())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
