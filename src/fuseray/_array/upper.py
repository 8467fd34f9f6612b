"""Methods of arrays and ufuncs that are algorithms of a higher layer, which registers them here."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from .core import Array

Function = TypeVar("Function", bound=Callable[..., Any])

_provided: dict[str, Callable[..., Any]] = {}


def provides(function: Function) -> Function:
    _provided[function.__name__] = function
    return function


def call(name: str, *args: Any, **options: Any) -> Array:
    result: Array = _provided[name](*args, **options)
    return result
