"""An operation with its dtypes settled, as NumPy settles them."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._codegen.ir import BOOL, F16, U8, DType
from .._codegen.maths.complexes import Number
from .._codegen.maths.conversion import convert
from .ops import Op, cast_matches_numpy

DTYPES: dict[DType, DType] = {np.dtype(code): np.dtype(code) for code in (
    "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16",
)}  # fmt: skip
"""Maps every spelling of a supported dtype to one object."""


class NotOnDeviceError(TypeError):
    """No device can hold this. A public function leaves such a call to NumPy."""


def supported(dtype: Any) -> DType:
    """Return the dtype that `dtype` names, or refuse it."""
    named = np.dtype(dtype)
    found = DTYPES.get(named)
    if found is None:
        raise NotOnDeviceError(
            f"fuseray has no dtype {named}; it has bool, 8 to 64-bit integers, float16, float32, "
            "float64, complex64 and complex128, in this machine's byte order"
        )
    return found


class Loop:
    """An operation for operands of given dtypes. It converts its operands to `inputs` by itself."""

    __slots__ = ("cost", "dtype", "given", "inputs", "is_exact", "op")

    def __init__(self, op: Op, given: tuple[Any, ...], signature: tuple[DType, ...]) -> None:
        self.op, self.given = op, given
        self.inputs = tuple(map(supported, signature[:-1]))
        self.dtype = supported(signature[-1])
        self.cost = op.cost * (4 if self.inputs[-1].kind == "c" else 1)
        self.is_exact = op.matches_numpy(self.inputs[0]) and all(
            map(cast_matches_numpy, map(np.dtype, given), self.inputs)
        )
        """Whether NumPy gives the very bits that a kernel does."""

    def __call__(self, *operands: Number) -> Number:
        """Emit the operation for operands in the IR."""
        op, last = self.op, self.inputs[-1 if self.op.name == "where" else 0]
        operands = tuple(
            operand if isinstance(given, type) or given == dtype else convert(operand, dtype)
            for operand, given, dtype in zip(operands, self.given, self.inputs, strict=True)
        )
        if last == BOOL and op.boolean is None:
            operands = tuple(convert(operand, U8) for operand in operands)
        lower = {
            "b": op.boolean or op.integer,
            "f": (last == F16 and op.half) or op.real,
            "c": op.complex,
        }.get(last.kind, op.integer)
        assert lower is not None, (op.name, self.inputs)
        result: Number = lower(*operands)
        return convert(result, self.dtype)


def resolve(op: Op, given: tuple[Any, ...], dtype: DType | None = None) -> Loop:
    """Return the loop for operands of the given dtypes or Python types, which are weak."""
    key = given if dtype is None else (*given, None, dtype)
    loop: Loop | None = op.loops.get(key)
    if loop is None:
        if op.typing is not None:
            signature = op.typing(*given) if dtype is None else (dtype,) * (len(given) + 1)
        else:
            wanted = {} if dtype is None else {"signature": (*(None for _ in given), dtype)}
            ufunc: Any = op.numpy
            casting = "unsafe" if wanted else "same_kind"
            signature = ufunc.resolve_dtypes((*given, None), casting=casting, **wanted)
        loop = op.loops[key] = Loop(op, given, signature)
    return loop
