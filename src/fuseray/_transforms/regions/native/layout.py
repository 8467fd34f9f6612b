"""Where machine code finds the fields of Python's and NumPy's objects, counted in 8-byte words."""

from __future__ import annotations

import sysconfig

HEAD = object.__basicsize__ // 8
HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")
NUMPY_ROUNDS_PRODUCTS = sysconfig.get_platform().endswith(("x86_64", "amd64"))
"""Elsewhere, NumPy's C compiler may have fused a product with a sum."""

TYPE = HEAD - 1
NUMBER = HEAD
"""The value of a `float`, a `complex` or one of NumPy's scalars."""
LENGTH, LIST_ITEMS = HEAD, HEAD + 1
TUPLE_ITEMS = tuple.__basicsize__ // 8

DATA, RANK, SHAPE, STRIDES, BASE, DTYPE, FLAGS, WEAK_REFERENCES = range(HEAD, HEAD + 8)
OWNS_DATA, IS_ALIGNED, IS_WRITEABLE = 0x4, 0x100, 0x400

# A running region has a block of words. New objects are kept alive from RECENT on, and in a list
# when there are more. An exception may be waiting. SPARES are arrays that can be used again, and
# from HELD on come the objects that its variables hold. On a GPU, SCRATCH is the class of memory.
# NAN is an input that is one of Python's NaNs. TUPLES are the region's constants and its inputs.
KEPT, ERROR, NEXT_SPARE, RECENT_COUNT, SCRATCH, NAN, TUPLES = range(7)
RECENT, SPARES, HELD = 8, 16, 32

# The words that tell of a GPU: CUDA's functions and stream, two counters, two of Python's
# objects, and each kernel's handle. Where a function is null, the launcher's method is called.
LAUNCH, COPY_TO_HOST, STREAM, LAUNCHES, WAITS, SCRATCH_TYPE, LAUNCHER, KERNELS = range(8)

# What `pack` makes of a word. Anything else is the dtype of one of NumPy's scalars.
AN_OBJECT, AN_INTEGER, A_FLOAT = range(3)

# Where `pack` finds a word, by the lowest two bits of its recipe. The rest is a place or a value.
IN_CONSTANTS, IN_INPUTS, IN_RECIPE, ON_STACK = range(4)

# For `is_array`: a length or stride that may have any value.
ANY = -(1 << 63)
