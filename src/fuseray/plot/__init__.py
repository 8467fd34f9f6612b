"""Live plots of arrays, on Matplotlib."""

from ._window import Window

__all__ = ["Window"]
