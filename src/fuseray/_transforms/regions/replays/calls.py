"""Replay the calls of one function, for as many forms of its surroundings as turn up."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from functools import partial
from types import FunctionType
from typing import Any

from ...._array.replays import DECLINED, Replayer
from ...._runtime.registry import chosen_device
from .guards import Fetch, fetcher
from .purity import ImpureError

_MOST_FETCHERS = 4
_MOST_SKIPPED = 1024


class Fetchers:
    """The guards for one function. See `fetcher`."""

    def __init__(self, needs_gpu: bool = True) -> None:
        self._fetchers: list[Fetch] = []
        self._needs_gpu, self._misses = needs_gpu, 0
        self._next_look = 1
        """At which miss the next call is examined. That is slow, so it is done ever more seldom."""

    def find(self, function: FunctionType, arguments: Sequence[Any]) -> tuple[Fetch, Any] | None:
        """Return one that suits a call, and what it has found."""
        for fetch in self._fetchers:
            if found := fetch(function, arguments):
                return fetch, found
        self._misses += 1
        if self._misses < self._next_look:
            return None
        self._next_look = self._misses + min(1 + self._misses // 4, _MOST_SKIPPED)
        try:
            fetch = fetcher(function, arguments, self._needs_gpu)
        except (ImpureError, RecursionError):
            return None
        self._fetchers = [fetch, *self._fetchers[: _MOST_FETCHERS - 1]]
        return (fetch, found) if (found := fetch(function, arguments)) else None


class Calls:
    def __init__(self) -> None:
        self._fetchers, self._replayer = Fetchers(), Replayer()

    def attempt(self, function: FunctionType, arguments: Sequence[Any]) -> list[Any] | None:
        """Return a list with the call's result, or None if the function has to run."""
        if not (pair := self._fetchers.find(function, arguments)):
            return None
        fetch, found = pair
        arrays, values, objects = found
        key = fetch, values, chosen_device(), len(objects) > 1 and len(set(map(id, objects)))
        work = partial(_call, function, arguments, fetch, found)
        result = self._replayer.attempt(key, arrays, work)
        return None if result is DECLINED else [result]


def _call(function: FunctionType, arguments: Sequence[Any], fetch: Fetch, before: Any) -> Any:
    """Run the function for a recording, which is spoilt if it changes or returns a container."""
    code, rest = function.__code__, list(arguments)
    options = rest.pop() if code.co_flags & inspect.CO_VARKEYWORDS else {}
    more = rest.pop() if code.co_flags & inspect.CO_VARARGS else ()
    named = list(zip(code.co_varnames, rest, strict=False))[code.co_argcount :]
    result = function(*rest[: code.co_argcount], *more, **dict(named), **options)
    arrays, values, objects = before
    after = fetch(function, arguments)
    is_same = after and _ids(arrays, objects) == _ids(after[0], after[2]) and values == after[1]
    recorder = arrays[0]._device.recorder
    if recorder and (not is_same or _contains(result, set(map(id, objects)))):
        recorder.spoil()
    return result


def _ids(*groups: Sequence[Any]) -> list[int]:
    return [id(each) for group in groups for each in group]


def _contains(result: Any, wanted: set[int]) -> bool:
    """A container that turns up twice counts too, so that a cycle ends the search."""
    if type(result) in (list, dict):
        if id(result) in wanted:
            return True
        wanted.add(id(result))
    elif not isinstance(result, tuple):
        return False
    items = result.values() if type(result) is dict else result
    return any(_contains(each, wanted) for each in items)
