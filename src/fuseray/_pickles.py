"""Keep pickles readable when code moves.

A pickle names the module of each class and function in it. So it has to name a public one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def name_publicly(module: str, *things: Callable[..., Any]) -> None:
    """Let pickles name these classes and functions by the public module that has them."""
    for thing in things:
        thing.__module__ = module
