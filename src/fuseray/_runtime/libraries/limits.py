"""Where the use of NVIDIA's libraries changes with the size of the work."""

MOST_BATCHED_ROWS = 256
"""Up to this size, a GPU factorises a stack in one call rather than matrix by matrix."""

MOST_JACOBI_ROWS = 32
"""Up to this size, the singular values of a stack are found by Jacobi's rotations."""

MOST_SYMMETRIC_JACOBI_ROWS = 4
"""The same for eigenvalues. At 16 rows it is quicker than the other routine, but less accurate."""

LEAST_WORKSPACE_LIMIT = 128 << 20
"""A stack is factorised in parts whose workspace is within this, or four times the stack's size."""

HEADROOM = 1 << 30
"""Enough free memory for a library to load kernels and make buffers of its own in a call."""
