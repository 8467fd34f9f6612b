"""The cache of compiled kernels. Deleting it costs only the time to compile them again."""

from ._runtime.kernel_cache import clear, directory, info

__all__ = ["clear", "directory", "info"]
