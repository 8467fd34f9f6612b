"""NumPy's older functions, which draw from one generator for the whole process."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._array import Array
from .._array.core import ShapeLike
from .._docstrings import link
from ._generator import Generator
from ._streams import BitGeneratorLike, Philox, SeedLike

_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result")

_generator = Generator(Philox())


def get_bit_generator() -> Any:
    """Return the bit generator that these functions use."""
    return _generator.bit_generator


def set_bit_generator(bitgen: BitGeneratorLike) -> None:
    """Make these functions use another bit generator, fuseray's or NumPy's."""
    global _generator
    _generator = Generator(bitgen)


def seed(seed: SeedLike = None) -> None:
    """Start the stream again from a seed."""
    set_state(type(get_bit_generator())(seed).state)


def get_state() -> dict[str, Any]:
    """Return the state of the bit generator."""
    return dict(get_bit_generator().state)


def set_state(state: dict[str, Any]) -> None:
    """Go back to a state that `get_state` returned."""
    get_bit_generator().state = state


def by_name(name: str) -> Callable[..., Any]:
    def draw(*args: Any, **options: Any) -> Any:
        return getattr(_generator, name)(*args, **options)

    draw.__name__ = draw.__qualname__ = name
    draw.__doc__ = f"Draw by `Generator.{name}`, with the generator of the process."
    if method := getattr(Generator, name, None):
        draw.__doc__ = method.__doc__
    method = method or getattr(np.random.Generator, name)
    vars(draw)["__wrapped__"] = MethodType(method, Generator)  # For `inspect.signature`.
    link(draw, f"numpy.random.Generator.{name}")
    return draw


def like(method: Callable[Concatenate[Generator, _Rest], _Result]) -> Callable[_Rest, _Result]:
    """Like `by_name`, with the parameters of the method for editors and type checkers."""
    return by_name(method.__name__)


def rand(*shape: int) -> Array:
    """Draw uniformly from [0, 1)."""
    return _generator.random(shape or None)


def randn(*shape: int) -> Array:
    """Draw from the standard normal distribution."""
    return _generator.standard_normal(shape or None)


def randint(
    low: ArrayLike,
    high: ArrayLike | None = None,
    size: ShapeLike | None = None,
    dtype: DTypeLike = np.int64,
) -> Array:
    """Draw integers from [low, high), or from [0, low)."""
    return _generator.integers(low, high, size, dtype)


def random_integers(
    low: ArrayLike, high: ArrayLike | None = None, size: ShapeLike | None = None
) -> Array:
    """Draw integers from [low, high], or from [1, low]."""
    low, high = (1, low) if high is None else (low, high)
    return _generator.integers(low, high, size, endpoint=True)
