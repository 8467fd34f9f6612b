"""Make several public functions of one that has their parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

_First = TypeVar("_First")
_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result")


def variant(
    function: Callable[Concatenate[_First, _Rest], _Result], first: _First, name: str, summary: str
) -> Callable[_Rest, _Result]:
    """Fix the first argument, so that editors, `help` and type checkers see the others."""
    fixed = functools.partial(function, first)
    vars(fixed).update(__name__=name, __qualname__=name, __module__="fuseray", __doc__=summary)
    return fixed
