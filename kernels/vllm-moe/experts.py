"""The weights and activations of one expert GEMM, in each quantisation's layout."""

import torch
from torch import Tensor
from tunefleet import fp8
from tunefleet.adapter import Cell, Unsupported, normal

BITS = {"w4a16": 4, "w8a16": 8}
# These have a scale for each channel of the weights, and one for each token.
BY_CHANNEL = ("fp8-channel", "int8-w8a8")
INT8_DEVIATION = 74.0  # of random bytes


def _random_bytes(tensor: Tensor) -> None:
    tensor.view(torch.uint8).random_(0, 256)


def _nibbles(packed: Tensor, dimension: int) -> Tensor:
    """The even index is in the low nibble."""
    return torch.stack([packed & 15, packed >> 4], dimension + 1).flatten(dimension, dimension + 1)


class Experts:
    """One weight matrix of `rows` by `columns` for each local expert."""

    def __init__(self, cell: Cell, name: str, rows: int, columns: int) -> None:
        problem = cell.problem
        self._quant, self._group = problem["quant"], problem["group_size"]
        self._block = (problem["block_n"], problem["block_k"])
        self.rows = rows
        count, dtype, deviation = problem["E"], getattr(torch, problem["dtype"]), columns**-0.5
        self.scales: Tensor | None = None
        self.zero_points: Tensor | None = None
        self.bias: Tensor | None = None

        if self._quant == "none":
            self.values = cell.weights(name, (count, rows, columns), dtype, normal(deviation))
        elif self._quant in BITS:
            self._make_integers(cell, name, columns, dtype)
        elif self._quant == "int8-w8a8":
            self.values = cell.weights(name, (count, rows, columns), torch.int8, _random_bytes)
            fill = fp8.fill_scales(deviation * fp8.DEVIATION / INT8_DEVIATION)
            self.scales = cell.weights(f"{name} scales", (count, rows, 1), torch.float32, fill)
        else:
            self.values = cell.weights(
                name, (count, rows, columns), cell.device.fp8, fp8.fill_values
            )
            shape = [count, rows, 1] if self._quant in BY_CHANNEL else [count]
            if self._quant == "fp8-block":
                shape += [-(-rows // self._block[0]), -(-columns // self._block[1])]
            self.scales = cell.weights(
                f"{name} scales", shape, torch.float32, fp8.fill_scales(deviation)
            )
        # vLLM's kernel for grouped weights takes no bias.
        if problem["bias"] and not self._group:
            self.bias = cell.weights(f"{name} bias", (count, rows), dtype, normal(0.5))

    def _make_integers(self, cell: Cell, name: str, columns: int, dtype: torch.dtype) -> None:
        count, rows, per_byte = cell.problem["E"], self.rows, 8 // BITS[self._quant]
        step = columns**-0.5 / (0.3 * 2 ** BITS[self._quant])

        def fill_scales(tensor: Tensor) -> None:
            tensor.uniform_(0.4 * step, 1.6 * step)

        if not self._group:
            if self._quant == "w4a16":
                raise Unsupported("vLLM's Triton MoE kernels need a group size for 4-bit weights")
            self.values = cell.weights(name, (count, rows, columns), torch.int8, _random_bytes)
            self.scales = cell.weights(f"{name} scales", (count, rows), torch.float32, fill_scales)
            return
        if columns % self._group:
            raise Unsupported(f"the group size {self._group} does not divide the width {columns}")
        groups = columns // self._group
        self.values = cell.weights(
            name, (count, rows, columns // per_byte), torch.uint8, _random_bytes
        )
        self.scales = cell.weights(f"{name} scales", (count, rows, groups), dtype, fill_scales)
        if cell.problem["zero_points"]:
            shape = (count, rows // per_byte, groups)
            self.zero_points = cell.weights(f"{name} zeros", shape, torch.uint8, _random_bytes)

    def decoded(self, expert: int) -> Tensor:
        values = self.values[expert]
        if self.scales is None:
            return values.float()
        scales = self.scales[expert].float()
        if self._quant == "fp8-block":
            return fp8.dequantize(values, scales, *self._block)
        if self._quant.startswith("fp8"):
            return fp8.decode(values) * scales
        if self._quant == "int8-w8a8":
            return values.float() * scales
        if not self._group:
            return values.float() * scales[:, None]
        packed = self._quant == "w4a16"
        levels = (
            (_nibbles(values, 1) if packed else values).float().view(self.rows, -1, self._group)
        )
        if self.zero_points is None:
            levels -= 2 ** (BITS[self._quant] - 1)
        else:
            zeros = self.zero_points[expert]
            levels -= (_nibbles(zeros, 0) if packed else zeros).float()[:, :, None]
        return (levels * scales[:, :, None]).flatten(1)

    def checkpoint(self, name: str) -> dict[str, Tensor]:
        """The same weights under the names and in the packing of vLLM's parameters."""
        tensors = {"weight": self.values, "bias": self.bias}
        if self._quant == "fp8-block":
            tensors["weight_scale_inv"] = self.scales
        elif self._quant in BY_CHANNEL:
            tensors["weight_scale"] = self.scales
        elif self._quant == "fp8-tensor" and self.scales is not None:
            # Gate and up each have a scale.
            tensors["weight_scale"] = self.scales[:, None] if name == "w13" else self.scales
        elif self.scales is not None:
            unsigned = self.values if self._group else self.values.view(torch.uint8) ^ 0x80
            tensors["weight"], tensors["weight_packed"] = None, unsigned.view(torch.int32)
            tensors["weight_scale"] = self.scales.view(len(self.values), self.rows, -1)
            if self.zero_points is not None:
                words = self.zero_points.unflatten(1, (-1, 4)).transpose(2, 3).contiguous()
                tensors["weight_zero_point"] = words.view(torch.int32)[..., 0]
        return {f"{name}_{key}": tensor for key, tensor in tensors.items() if tensor is not None}

    def multiply(self, inputs: Tensor, counts: list[int]) -> Tensor:
        """In fp32, on [variants, rows, columns]. Expert n takes the next counts[n] rows."""
        products = []
        for expert, rows in enumerate(inputs.split(counts, dim=1)):
            if counts[expert]:
                product = rows @ self.decoded(expert).t()
                products.append(product if self.bias is None else product + self.bias[expert])
        return torch.cat(products, dim=1)


class Activations:
    """A GEMM's input as the kernel takes it: quantised unless only the weights are."""

    def __init__(self, cell: Cell, rows: int, columns: int) -> None:
        problem = cell.problem
        quant, dtype = problem["quant"], getattr(torch, problem["dtype"])
        if quant.startswith("fp8") or quant == "int8-w8a8":
            dtype = cell.device.fp8 if quant.startswith("fp8") else torch.int8
        self._block = columns if quant in BY_CHANNEL else problem["block_k"]
        self.values = cell.empty((rows, columns), dtype)
        self.scales: Tensor | None = None
        if dtype.itemsize == 1:
            shape = (rows, -(-columns // self._block)) if self._block else (1,)
            self.scales = cell.empty(shape, torch.float32)

    def store(self, values: Tensor) -> None:
        if self.scales is not None:
            real = self.values.is_floating_point()
            limit = torch.finfo(self.values.dtype).max if real else 127
            sizes = values.abs()
            if self._block:
                sizes = torch.nn.functional.pad(sizes, (0, -values.shape[1] % self._block))
                largest = sizes.view(len(values), -1, self._block).amax(2)
            else:
                largest = sizes.amax().view(1)
            self.scales.copy_(largest.clamp(min=1e-10) / limit)
            values = (values / self._each_scale(self.scales)).clamp(-limit, limit)
            values = values if real else values.round()
        self.values.copy_(values)

    def decoded(self) -> Tensor:
        if self.scales is None:
            return self.values.float()
        levels = fp8.decode(self.values) if self.values.is_floating_point() else self.values
        return levels * self._each_scale(self.scales)

    def _each_scale(self, scales: Tensor) -> Tensor:
        return fp8.spread(scales, self.values.shape, 1, self._block) if self._block else scales
