"""Mends the gaps in Triton's interpreter that vLLM's kernels fall into, and looks for races."""

from collections.abc import Callable
from typing import Any

import numpy
import triton.language as tl
from triton.runtime import interpreter


def _widened(operand: Any) -> Any:
    if operand.dtype.scalar != tl.bfloat16:
        return operand
    bits = operand.data.astype(numpy.uint32) << 16
    return interpreter.TensorHandle(bits.view(numpy.float32), tl.float32)


def mend_interpreter() -> None:
    dot = interpreter.InterpreterBuilder.create_dot
    add = interpreter.InterpreterBuilder.create_fadd
    cast = interpreter.InterpreterBuilder.cast_impl
    patch_tensor = interpreter._patch_lang_tensor

    def dot_of_values(builder: Any, a: Any, b: Any, *rest: Any) -> Any:
        # It holds bfloat16 as integers, and would multiply those.
        return dot(builder, _widened(a), _widened(b), *rest)

    def sum_of_values(builder: Any, left: Any, right: Any) -> Any:
        total = add(builder, _widened(left), _widened(right))
        return cast(builder, total, tl.bfloat16) if left.dtype.scalar == tl.bfloat16 else total

    def cast_of_values(builder: Any, operand: Any, wanted: Any) -> Any:
        # For the same reason, it converts bfloat16 rightly only to and from float32.
        kinds = (operand.dtype.scalar, wanted.scalar)
        if tl.bfloat16 in kinds and tl.float32 not in kinds:
            operand = cast(builder, operand, tl.float32)
        return cast(builder, operand, wanted)

    def patch_tensor_index(tensor: Any, *rest: Any) -> None:
        # A loop bound is an array of one element, which NumPy 2.4 no longer turns into an int.
        patch_tensor(tensor, *rest)
        tensor.__index__ = lambda self: int(self.handle.data.item())

    interpreter.InterpreterBuilder.create_dot = dot_of_values
    interpreter.InterpreterBuilder.create_fadd = sum_of_values
    interpreter.InterpreterBuilder.cast_impl = cast_of_values
    interpreter._patch_lang_tensor = patch_tensor_index


def count_conflicts(launch: Callable[[int], None], places: list[range]) -> int:
    """Launches, and counts the addresses in `places` at which two programs leave different values.

    The interpreter runs programs one after another, so a race never shows in its outputs. A kernel
    that uses atomics may be holding a lock, and gets the benefit of the doubt.
    """
    builder = interpreter.interpreter_builder
    left: dict[tuple[int, ...], dict[int, object]] = {}  # by program, then by address
    atomics = []

    def note_store(pointers: Any, values: Any, mask: Any) -> None:
        chosen = numpy.broadcast_to(mask.data, pointers.data.shape).astype(bool)
        stored = numpy.broadcast_to(values.data, pointers.data.shape)[chosen]
        pairs = zip(
            pointers.data[chosen].tolist(), stored.view(f"V{stored.itemsize}").tolist(), strict=True
        )
        left.setdefault(builder.grid_idx, {}).update(pairs)

    def watched(name: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            if name == "create_masked_store":
                note_store(*arguments[:3])
            else:
                atomics.append(name)
            return getattr(type(builder), name)(builder, *arguments)

        return call

    names = ("create_masked_store", "create_atomic_rmw", "create_atomic_cas")
    vars(builder).update({name: watched(name) for name in names})
    try:
        launch(0)
    finally:
        for name in names:
            delattr(builder, name)
    first: dict[int, object] = {}
    stores = (pair for program in left.values() for pair in program.items())
    contested = {place for place, value in stores if first.setdefault(place, value) != value}
    return 0 if atomics else sum(place in span for place in contested for span in places)
