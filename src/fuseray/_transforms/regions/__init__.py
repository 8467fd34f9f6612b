"""Compile runs of Python statements: `fuseray.jit` and `fuseray run`."""
