"""Where the use of NVIDIA's libraries changes with the size of the work."""

MOST_BATCHED_ROWS = 256
"""Up to this size, a GPU factorises a stack in one call rather than matrix by matrix."""
