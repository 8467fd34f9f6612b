"""Give a gradient without calling the function, where it would only record the same graph again.

That holds for a function that has no effects and reads no values of its arguments, as long as all
else that it can reach stays the same. The guards for that are those of `jit`'s replays. Arrays
that it reaches by other ways than its arguments are constants of the graph, and are compared.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ..._array import Array, cells
from ..._execute import cuts, errstate
from ..._graph import batches
from ..._graph.node import PER_BATCH
from ..._runtime.base import Device
from ..._runtime.kernel_cache import Memo
from ..._runtime.recordings import owners
from ..regions.python.resume import is_watched
from ..regions.replays.calls import Fetchers

Shortcut = Callable[[Any], Any]
"""It takes the `Arguments` of a call."""

_MOST_KEPT = 4
_MOST_SEEN = 16
_SAMPLE = 64


class _Site:
    """The calls of one function's code."""

    def __init__(self) -> None:
        self.fetchers = Fetchers(needs_gpu=False)
        self.forget()
        owners.add(self)

    def forget(self) -> None:
        self.kept: dict[Hashable, tuple[Shortcut, list[Any], list[Any]]] = {}
        """Each with copies of the constants that have no version, and watches on all."""
        self.misses = 0
        """Since a shortcut was last used."""
        self.missed: list[int] = []
        """The hashes of the latest keys that had none."""


_sites: Memo[_Site] = Memo(32)


def _site_of(function: Any) -> _Site:
    while type(function) in (functools.partial, MethodType) or hasattr(function, "__wrapped__"):
        names = "func", "__func__", "__wrapped__"
        function = next(getattr(function, each) for each in names if hasattr(function, each))
    key = id(function.__code__ if type(function) is FunctionType else type(function))
    return _sites.get(key) or _sites.put(key, _Site())


def _reach(*values: Any) -> None:
    """A function whose arguments are all that it can reach."""


def _stamp(array: Any) -> tuple[Hashable, Any]:
    """Return a key for an array's values, and those themselves unless the key tells them apart."""
    if type(array) is Array:
        form = array._shape, array._dtype, array._device, array._scalar
        if any(node.depth >= PER_BATCH for node in cells.pending_nodes([array])):
            return object(), None
        if (version := cells.version(array)) is not None:
            return (form, version), None
        host = cells.to_numpy(array) if array._host is None else np.asarray(array._host)
    else:
        form, host = (array.shape, array.dtype, array.strides, array.flags.writeable), array
    sample = host.flat[:: host.size // _SAMPLE or 1]
    return (form, sample.tobytes()), host if sample.size < host.size else None


def _bits(host: Any) -> Any:
    size = host.dtype.itemsize
    return host.view(f"u{size}") if size <= 8 else np.ascontiguousarray(host).view(np.uint64)


def _are_same(hosts: Sequence[Any], copies: Sequence[Any]) -> bool:
    return all(np.array_equal(_bits(x), _bits(y)) for x, y in zip(hosts, copies, strict=True))


class Situation:
    """All that a call depends on, but for the values of the arrays among its arguments."""

    def __init__(self, site: _Site, reached: Sequence[Any], forms: Hashable) -> None:
        self._site, self._reached, self._forms = site, reached, forms
        self._arrays: list[Any] = []
        self._hosts: list[Any] = []
        self.objects: Sequence[Any] = ()
        """The containers and instances that the function can reach."""
        self.key: Hashable = None
        if pair := site.fetchers.find(_reach, reached):  # type: ignore[arg-type]
            self._arrays, values, self.objects = pair[1]
            stamps = list(map(_stamp, self._arrays))
            self._hosts = [host for _, host in stamps if host is not None]
            distinct = len({*map(id, self._arrays), *map(id, self.objects)})
            self.key = pair[0], values, forms, distinct, *(key for key, _ in stamps)
        self._copies: list[Any] | None = None
        self.has_come_before = False

    @classmethod
    def of(cls, reached: Sequence[Any], forms: Hashable, device: Device) -> Situation | None:
        """`reached` has the function, and its arguments with their arrays left out."""
        if batches.this_thread.levels or (device.is_gpu and device.recorder) or is_watched():
            return None
        if (state := errstate.current(None)) is not None and errstate.is_heeded(state):
            return None
        if not cuts.automatic.enabled:
            return None
        situation = cls(_site_of(reached[0]), reached, forms)
        return None if situation.key is None else situation

    def shortcut(self) -> Shortcut | None:
        found = self._site.kept.get(self.key)
        if found is None or not _are_same(self._hosts, found[1]):
            return None
        self._site.misses = 0
        return found[0]

    def may_return(self) -> bool:
        """Tell whether to make a shortcut. It is called before the function, after a miss."""
        site, mark = self._site, hash(self.key)
        site.misses += 1
        self.has_come_before = mark in site.missed
        is_due = site.misses <= _MOST_KEPT or site.missed.count(mark) in (1, _MOST_SEEN // 2)
        site.missed = [*site.missed[-_MOST_SEEN:], mark]
        self._copies = [host.copy() for host in self._hosts] if is_due else None
        return is_due

    def has_lasted(self) -> bool:
        """Tell whether the function has changed nothing that it can reach."""
        now = Situation(self._site, self._reached, self._forms)
        pairs = zip([*now._arrays, *now.objects], [*self._arrays, *self.objects], strict=False)
        is_same = now.key == self.key and all(new is old for new, old in pairs)
        return is_same and _are_same(now._hosts, self._copies or [])

    def keep(self, shortcut: Shortcut) -> None:
        site, key = self._site, self.key
        link = weakref.ref(site)

        def drop(_: Any) -> None:
            """The shortcut would keep an array's memory alive."""
            if owner := link():
                owner.kept.pop(key, None)

        watches = [weakref.ref(each, drop) for each in self._arrays]
        entry = shortcut, self._copies or [], watches
        site.kept = dict([*site.kept.copy().items(), (key, entry)][-_MOST_KEPT:])
