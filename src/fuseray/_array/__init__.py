"""`Array`: a mutable cell that holds a node, and strided views of it."""

from .core import Array

__all__ = ["Array"]
