"""NumPy's functions and methods that a region does in its own loops, by topic."""

from . import elementwise, fourier, joining, lookups, making, matrices, reducing, shaping

__all__ = [
    "elementwise",
    "fourier",
    "joining",
    "lookups",
    "making",
    "matrices",
    "reducing",
    "shaping",
]
