"""Let a program derive a class from `ndarray`. Subclasses are NumPy's job, so it gets NumPy's.

class Signal(fr.ndarray): ...    ->    class Signal(numpy.ndarray): ...
"""

from __future__ import annotations

from typing import Any

import numpy as np


class ArrayType(type):
    """The class of `Array`."""

    def __new__(mcs, name: str, bases: tuple[type, ...], body: Any, **options: Any) -> Any:
        if not any(isinstance(each, ArrayType) for each in bases):
            return super().__new__(mcs, name, bases, body, **options)
        bases = tuple(NumPyBase if isinstance(each, ArrayType) else each for each in bases)
        return type(name, bases, body, **options)


def _numpys(value: Any) -> Any:
    return np.ndarray if isinstance(value, ArrayType) else value


class NumPyBase(np.ndarray[Any, Any]):
    def view(self, *args: Any, **options: Any) -> Any:
        """Understand `self.view(ndarray)`, by which a subclass gets at its plain numbers."""
        named = {name: _numpys(each) for name, each in options.items()}
        return super().view(*map(_numpys, args), **named)
