"""`jit`: give a function regions, and also the user's functions that it calls."""

from __future__ import annotations

import copy
import functools
import inspect
import weakref
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any, TypeVar, overload

from ..._runtime.base import Device
from ..._runtime.registry import default_device, get_device
from .profiles import Profile
from .python.rewrite import replaced
from .python.sources import FUTURE_FLAGS, codes_in, is_rewritten, is_users, place_of, source_of
from .replays.gate import Gate
from .sites import Policy, Site

Function = TypeVar("Function", bound=Callable[..., Any])

_TRIAL_CALLS, _TRIAL_CALLS_OF_LIBRARIES = 256, 16
_TWIN_COST, _MOST_LOST = 30, 200_000
"""In Python's operations."""


class Call:
    """A call in a function under `jit`. It hands out twins until they have proved of no use."""

    def __init__(self, twins: Twins) -> None:
        self.on = True
        self._twins, self._count = twins, 0
        self._callees: set[int] = set()

    def __repr__(self) -> str:
        return "<call>"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(SimpleNamespace, on=False), ()

    def twin(self, callee: Any) -> Any:
        self._count += 1
        if self._count == _TRIAL_CALLS_OF_LIBRARIES and not self._callees:
            self.on = False
        elif self._count % _TRIAL_CALLS == 0:
            sites = [each for each in self._sites(set()) if each.is_in_use]
            lost = _TWIN_COST * self._count - sum(each.saved for each in sites)
            self.on = bool(sites) and lost < _MOST_LOST
        is_method = type(callee) is MethodType
        function = callee.__func__ if is_method else callee
        if type(function) is not FunctionType or not (code := self._twins.code_for(function)):
            return callee
        if self._count <= _TRIAL_CALLS:
            self._callees.add(id(function.__code__))
        twin = _with_code(function, code)
        return MethodType(twin, callee.__self__) if is_method else twin

    def _sites(self, seen: set[int]) -> Iterator[Site]:
        """Yield those of the callees, and of all that these call."""
        callees = self._callees - seen
        seen |= callees
        twins = filter(None, (self._twins.codes.get(each, [None])[0] for each in callees))
        for each in (c for twin in twins for code in codes_in(twin) for c in code.co_consts):
            if type(each) is Site:
                yield each
            elif type(each) is Call:
                yield from each._sites(seen)


class Twins:
    """The code with regions for the user's functions that one function under `jit` calls."""

    def __init__(self, policy: Policy) -> None:
        self._policy, policy.make_call = policy, functools.partial(Call, self)
        self.codes: dict[int, tuple[CodeType | None, weakref.ref[CodeType]]] = {}
        """By the identity of the original code."""

    def code_for(self, function: FunctionType) -> CodeType | None:
        key, codes = id(function.__code__), self.codes
        if (found := codes.get(key)) is None:
            code = self.rewrite(function) if is_users(function) else None
            watch = weakref.ref(function.__code__, lambda _: codes.pop(key, None))
            found = codes[key] = code, watch
        return found[0]

    def rewrite(self, function: FunctionType, gate: Gate | None = None) -> CodeType | None:
        original = function.__code__
        # A report needs sites of its own. Otherwise those that a function has will do.
        if is_rewritten(original) and self._policy.sites is None:
            return None
        if original.co_name == "<lambda>" or (source := source_of(function)) is None:
            return None
        rewriter, scope = self._policy.rewriter(), source.scope
        try:
            rewritten = rewriter.function(scope)
            if gate:
                gate.put_into(rewritten, rewriter)
            statement = _exchanged(source.outermost, scope.node, rewritten)
            module = rewriter.compile([statement], scope.filename, original.co_flags & FUTURE_FLAGS)
        except (RecursionError, SyntaxError):
            # Python limits how deeply blocks may be nested, and a region adds one.
            return None
        code = next(code for code in codes_in(module) if place_of(code) == place_of(original))
        return code if code.co_freevars == original.co_freevars else None


def _exchanged(statement: Any, old: Any, new: Any) -> Any:
    def replace(node: Any) -> Any:
        is_elsewhere = (getattr(node, "end_lineno", None) or old.end_lineno) < old.end_lineno
        return new if node is old else node if is_elsewhere else None

    return replaced(statement, replace)


def _with_code(function: FunctionType, code: CodeType) -> FunctionType:
    """Return a function with the same globals and cells."""
    twin = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    if code.co_kwonlyargcount:
        twin.__kwdefaults__ = function.__kwdefaults__
    return twin


@overload
def jit(function: Function, /, *, device: Device | str | None = None) -> Function: ...
@overload
def jit(*, device: Device | str | None = None) -> Callable[[Function], Function]: ...
def jit(
    function: Callable[..., Any] | None = None, /, *, device: Device | str | None = None
) -> Any:
    """Compile the loops and array code of a function, and of the user's functions that it calls.

    The function keeps NumPy's arrays, and works on them in place. Whatever cannot be compiled
    runs as Python, so the results, writes and exceptions are those of the plain function.

    With fuseray's arrays on a GPU, a function that is pure array code has its launches recorded at
    the second call, and later calls only repeat those.

    Parameters
    ----------
    function : callable
        A function or method. Anything else, and a function without source, is returned as it is.
    device : Device or str, optional
        Where the function makes fuseray's own arrays. Large work on NumPy's goes there too.

    Returns
    -------
    callable
        A function with the same signature. It compiles when it is first called.

    Examples
    --------
    >>> @jit
    ... def smooth(u, steps):
    ...     for _ in range(steps):
    ...         u[1:-1] = (u[:-2] + u[2:]) / 2
    """
    if function is None:
        return functools.partial(jit, device=device)
    if not callable(function) and not isinstance(function, staticmethod | classmethod):
        raise TypeError(f"jit takes a function, not {type(function).__name__}")
    compiled = with_policy(function, Policy(is_eager=True))
    return compiled if device is None else default_device(get_device(device))(compiled)


def profile_of(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Profile:
    """Call a function under `jit`, on copies of its arguments, and report on its lines."""
    sites: list[Site] = []
    policy = Policy(is_eager=True, sites=sites)
    args, keywords = copy.deepcopy((args, keywords))
    compiled = with_policy(inspect.unwrap(function, stop=_is_the_users), policy)
    with Profile(sites) as profile:
        compiled(*args, **keywords)
    return profile


def _is_the_users(function: Any) -> bool:
    """Tell the user's function from the wrapper that sets a device."""
    return type(function) is MethodType or is_users(function)


def with_policy(function: Any, policy: Policy) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(with_policy(function.__func__, policy))
    if type(function) is MethodType:
        return MethodType(with_policy(function.__func__, policy), function.__self__)
    if type(function) is not FunctionType:
        return function
    # `grad` compiles its own way. A decorator around its function will have copied the attribute.
    code, compile_itself = vars(function).get("_under_jit", (None, None))
    if code is function.__code__ and policy.sites is None:
        return compile_itself()
    twins, gate = Twins(policy), Gate()
    if (code := twins.rewrite(function, gate)) is None:
        return function
    # The twins refer to their table, and Python never frees a cycle that leads through code.
    weakref.finalize(code, twins.codes.clear).atexit = False
    gate.open_for(compiled := _with_code(function, code))
    return functools.update_wrapper(compiled, function)
