"""Wrap a function, so that each call goes to it or to NumPy's as its rule says."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np

from ..._array import Array
from ..._array.callers import forwards_calls, is_for_the_library
from ..._array.ordering import laid_out_like
from ..._docstrings import link_all
from ..._execute import errstate
from ..._graph.typed_ops import NotOnDeviceError
from . import errors, foreign
from .products import with_shortcut
from .rules import RULES, UNWRAPPED, Rule, are_small
from .small import (
    DECLINED,
    NOT_HELD,
    ONLY_NUMPY,
    PLAIN,
    TOO_LARGE,
    attempt,
    attempt_plain,
    attempt_reduction,
    unwrap,
)

forwards_calls(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

_KEEP_THE_CALL = frozenset(
    {"out", "overwrite_input", "copy", "where", "correction", "device", "like"}
)
"""Parameters that keep small work in fuseray, as NumPy would write, warn or not know the value."""
_OTHER_MEANINGS = ("info",)
_OWN = PLAIN | {Array}
_error_state = errstate.current


@functools.cache
def _positional(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]


@functools.lru_cache(1024)
def _may_delegate(function: Any, count: int, *keywords: str) -> bool:
    """Tell whether the function takes such arguments, and none of them keeps the call."""
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return count > 0 and _KEEP_THE_CALL.isdisjoint([*_positional(function)[:count], *keywords])


def _delegating(own: Any, numpys: Any, rule: Rule, is_public: bool) -> Any:
    small, quick, also = rule.small, rule.quick or numpys, rule.also
    shares, each, follows = is_public and rule.shares, rule.each, is_public and rule.follows
    heeds, reduces = is_public and rule.errors != "inner", rule.reduces
    # The calls that NumPy has been offered: the number of positional arguments, and any keywords.
    usual: set[Any] = set()

    def function(*args: Any, **options: Any) -> Any:
        if heeds and (flags := _error_state(None)) is not None and errstate.is_heeded(flags):
            if rule.errors == "none" or is_for_the_library():
                return errors.quietly(function, args, options)
            has_out = rule.writes or "out" in options or "out" in _positional(own)[: len(args)]
            return errors.checked(function, numpys, args, options, has_out)
        if reduces and len(args) == 1 and not options and type(a := args[0]) is Array:
            result = DECLINED if a._host is None else attempt_reduction(quick, a)
            if result is not DECLINED:
                return result
        is_settled = False
        if (
            args
            and type(first := args[0]) is Array
            and (first._device.is_gpu if also else first._host is None or not small)
        ):
            # The usual call on a large array, on a GPU or for a view leaves nothing to decide.
            for value in (*args, *options.values()) if options else args:
                if type(value) not in _OWN or (
                    follows and getattr(value, "_base", None) is not None
                ):
                    break
            else:
                is_settled = True
        elif ((len(args), *options) if options else len(args)) in usual:
            result = attempt_plain(quick, rule, args, options)
            if result is TOO_LARGE:
                is_settled = not follows
            elif result is not DECLINED:
                return result
        if is_settled:
            try:
                return own(*args, **options)
            except NotOnDeviceError:
                pass
        if shares and (each or not args or type(args[0]) is not Array):
            result = foreign.shared(own, numpys, rule, args, options)
            if result is not DECLINED:
                return result
        given: list[Any] = []
        arrays: list[Any] = []
        state, named = unwrap(args, given, arrays), options
        if options and not PLAIN.issuperset(map(type, options.values())):
            values: list[Any] = []
            state = max(state, unwrap(options.values(), values, arrays))
            named = dict(zip(options, values, strict=True))
        if (
            small
            and (not state or (also and state == NOT_HELD))
            and (rule.keeps_order or "order" not in options)
            and _may_delegate(own, len(args), *options)
        ):
            if not (state or rule.writes):
                usual.add((len(args), *options) if options else len(args))
            result = attempt(quick, rule, (args, options), given, named, arrays, state)
            if result is not DECLINED:
                return result
        if not is_public:
            return own(*args, **options)
        if rule.joins and args and not hasattr(args[0], "__getitem__"):
            kind = type(args[0]).__name__
            raise TypeError(f"{numpys.__name__}: the arrays must be in a sequence, not a {kind}")
        if (
            state != ONLY_NUMPY
            or foreign.names_a_place(rule, args, options)
            or is_for_the_library()
        ):
            try:
                result = own(*args, **options)
                return laid_out_like(result, arrays) if follows else result
            except NotOnDeviceError:
                if options.get("device") is not None or is_for_the_library():
                    raise
        return foreign.by_numpy(numpys, rule, args, options)

    return functools.wraps(own)(with_shortcut(function, numpys) if rule.multiplies else function)


def small_by_numpy(stand_in: Any = None, **rule_fields: Any) -> Callable[[Function], Function]:
    """Leave small work to NumPy in the library's own calls too, which spares them kernels.

    A public function follows its row in the rules. A private one names what NumPy does in its
    place, and any fields of its `Rule` that are not those of small operands that are only read.
    """

    def decorate(own: Function) -> Function:
        if stand_in is None:
            numpys, rule = getattr(np, own.__name__), RULES[own.__name__]
        else:
            numpys, rule = stand_in, Rule(small=True, also=are_small)._replace(**rule_fields)
        function = _delegating(own, numpys, rule, is_public=False)
        function.undelegated = own
        return cast(Function, function)

    return decorate


def public(own: Function, name: str, numpys: Any = None) -> Function:
    """Return the function that users call by a name such as "linalg.inv"."""
    numpys = numpys or functools.reduce(getattr, name.split("."), np)
    function = _delegating(getattr(own, "undelegated", own), numpys, RULES.get(name, Rule()), True)
    # Pickles then name the public module.
    function.__module__, _, function.__name__ = f"fuseray.{name}".rpartition(".")
    function.__qualname__ = function.__name__
    return cast(Function, function)


def ufunc_method(method: Function) -> Function:
    """Let a method of the ufuncs, such as `reduce`, delegate to that of NumPy's ufunc."""

    @functools.cache
    def of_ufunc(op: Any) -> Any:
        own, numpys = functools.partial(method, op), getattr(np, op.__name__, None)
        if not isinstance(numpys, np.ufunc):
            return own
        rule = Rule(errors="arithmetic", writes=method.__name__ == "at")
        return _delegating(own, getattr(numpys, method.__name__), rule, True)

    @functools.wraps(method)
    def delegating(op: Any, /, *args: Any, **options: Any) -> Any:
        return of_ufunc(op)(*args, **options)

    return cast(Function, delegating)


def publish(namespace: dict[str, Any], names: Collection[str]) -> None:
    """Replace those of a public module's functions that NumPy has too by ones that delegate.

    Their docstrings get a link to NumPy's.
    """
    path = namespace["__name__"].split(".")[1:]
    theirs = vars(home := functools.reduce(getattr, path, np))
    made: dict[Any, Any] = {}
    functions: dict[str, Any] = {
        name: own
        for name in names
        if isinstance(own := namespace.get(name), FunctionType | functools.partial)
        and theirs.get(name, own) is not own
        and name not in UNWRAPPED
    }
    # An alias, such as `amax`, stays the same object as the function that it names.
    for name, own in sorted(functions.items(), key=lambda pair: pair[0] != pair[1].__name__):
        if own not in made:
            made[own] = public(own, ".".join([*path, name]))
        namespace[name] = made[own]
    link_all(namespace, [name for name in names if name not in _OTHER_MEANINGS], home)
