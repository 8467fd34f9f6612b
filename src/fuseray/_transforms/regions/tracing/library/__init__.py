"""NumPy's functions and methods that a region does in its own loops, by topic."""

from . import elementwise, joining, making, reducing, shaping

__all__ = ["elementwise", "joining", "making", "reducing", "shaping"]
