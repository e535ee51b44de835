"""Mends the gaps in Triton's interpreter that vLLM's kernels fall into."""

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
    cast = interpreter.InterpreterBuilder.cast_impl
    patch_tensor = interpreter._patch_lang_tensor

    def dot_of_values(builder: Any, a: Any, b: Any, *rest: Any) -> Any:
        # It holds bfloat16 as integers, and would multiply those.
        return dot(builder, _widened(a), _widened(b), *rest)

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
    interpreter.InterpreterBuilder.cast_impl = cast_of_values
    interpreter._patch_lang_tensor = patch_tensor_index
