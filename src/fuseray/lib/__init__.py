"""The parts of `numpy.lib` that programs use."""

from . import stride_tricks

__all__ = ["stride_tricks"]
