"""Give a derivative rule to a function that `grad` cannot see through, as it calls a kernel.

    def _reversed_sums(g, x):
        return [cumsum(g[::-1])[::-1]]

    @with_rule(_reversed_sums, is_linear=True)
    def cumsum(x): ...

A rule is array code, so it can be batched and differentiated in its turn. As in JAX, a rule for
complex numbers transposes and does not conjugate.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from .._codegen.ir import DType
from .._graph import batches
from .._graph.batches import Batch, Level
from .._graph.layout import Shape
from .batching import Function, all_items, innermost_level, stand_in
from .core import Array

Gradients: TypeAlias = Sequence[Array | None]


class Shaped(NamedTuple):
    """What is known of an array whose values are not at hand."""

    shape: Shape
    dtype: DType


class Backward(NamedTuple):
    """What a rule is told of one call."""

    gradients: Sequence[Any]
    """For each result, or None where nothing depends on it."""
    results: Sequence[Any]
    wanted: Sequence[bool]
    """Whether each operand needs a gradient. The rule may return None for the others."""

    @property
    def gradient(self) -> Array:
        return self.gradients[0]


class Primitive(NamedTuple):
    function: Callable[..., Sequence[Array]]
    rule: Callable[[Backward, Sequence[Any]], Gradients]
    is_linear: bool = False
    """In each operand by itself. Its rule gets no results, and of operands only those it needs."""
    overwrites: bool = False
    """Whether it changes and returns its first operand. Its rule may change the gradient too."""
    like: Callable[..., Sequence[Shaped] | None] | None = None
    """Describes its results, so that it need not run at the call."""
    is_users: bool = False
    """If so it runs only once, as it may read what changes later."""
    key: Hashable = None
    """If not None, primitives with equal keys are one function of their operands alone."""


class NoRuleError(TypeError):
    """A rule raises this for a case that it does not cover. `grad` adds the line."""


class Recorder(Level):
    """The level of a `grad`."""

    def apply(self, primitive: Primitive, operands: Sequence[Array]) -> Sequence[Array]:
        """Record a call, and return arrays that stand for its results."""
        raise NotImplementedError


def is_recorded(*values: Any) -> bool:
    """Tell whether a derivative may be wanted of one of the arrays among the values."""
    if not batches.in_any_thread:
        return False
    arrays = [x for x in values if type(x) is Array and x._dtype.kind in "fc"]
    return _recording_level(arrays) is not None


def _recording_level(arrays: Iterable[Array]) -> Level | None:
    """Return the arrays' innermost level, if that or one around it is a `grad`."""
    if level := innermost_level(arrays):
        for each in batches.this_thread.levels[: level.level]:
            if isinstance(each, Recorder):
                return level
    return None


def apply(primitive: Primitive, operands: Sequence[Array]) -> Sequence[Array]:
    level = _recording_level(operands) if batches.in_any_thread else None
    if isinstance(level, Recorder):
        return level.apply(primitive, operands)
    if isinstance(level, Batch):
        wholes = apply(_batched(primitive), [all_items(level, each) for each in operands])
        return [stand_in(level, each) for each in wholes]
    return primitive.function(*operands)


def _mapped(function: Callable[..., Any], wholes: Sequence[Any]) -> list[Any]:
    """Call a function for all items along the first axes. None is passed and returned as it is."""
    length = next(len(each) for each in wholes if each is not None)
    with batches.running(Batch(length)) as batch:
        results = function(*(x if x is None else stand_in(batch, x) for x in wholes))
        return [x if x is None else all_items(batch, x) for x in results]


def _batched(primitive: Primitive) -> Primitive:
    def rule(call: Backward, operands: Sequence[Array]) -> Gradients:
        count = len(call.gradients)

        def of_item(*items: Array) -> Gradients:
            own = Backward(items[:count], items[count : 2 * count], call.wanted)
            return primitive.rule(own, items[2 * count :])

        return _mapped(of_item, [*call.gradients, *call.results, *operands])

    function = primitive.function
    return Primitive(lambda *wholes: _mapped(function, wholes), rule, is_users=primitive.is_users)


def _key_of(setting: Any) -> Hashable:
    """Return None if a setting may hold data. An object that holds none has `as_key`."""
    if isinstance(setting, tuple | list):
        keys = tuple(map(_key_of, setting))
        return None if None in keys else keys
    if setting is None or isinstance(setting, int | str | np.dtype):
        return (setting,)
    return getattr(setting, "as_key", None)


def with_rule(
    rule: Callable[..., Gradients], like: Callable[..., Any] | None = None, **traits: Any
) -> Callable[[Function], Function]:
    """Let `grad` through a function whose arrays are given by position.

    The function returns an array, or a tuple of several. The rule takes a `Backward` and then the
    same arguments, and returns a gradient for each array among them. `like` takes those arguments
    too. It and the `traits` are those of a `Primitive`.
    """

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def wrapped(*args: Any, **options: Any) -> Any:
            if not batches.in_any_thread or not is_recorded(*args):
                return function(*args, **options)
            places = [at for at, each in enumerate(args) if type(each) is Array]
            settings = [None if type(each) is Array else each for each in args]

            def arguments(arrays: Sequence[Any]) -> list[Any]:
                given = settings.copy()
                for at, each in zip(places, arrays, strict=True):
                    given[at] = each
                return given

            def run(*arrays: Array) -> Sequence[Array]:
                found = function(*arguments(arrays), **options)
                return found if isinstance(found, tuple) else (found,)

            def pull(call: Backward, arrays: Sequence[Any]) -> Gradients:
                return rule(call, *arguments(arrays), **options)

            def described(*arrays: Array) -> Sequence[Shaped] | None:
                return like and like(*arguments(arrays), **options)

            given = _key_of([settings, *options.items()])
            key = given and (function, given)
            primitive = Primitive(run, pull, like=described, key=key, **traits)
            results = apply(primitive, [args[at] for at in places])
            for each in results:
                each._scalar = not each._shape
            return tuple(results) if len(results) > 1 else results[0]

        return cast(Function, wrapped)

    return decorate
