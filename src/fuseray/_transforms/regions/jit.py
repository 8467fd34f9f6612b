"""`jit`: give a function regions, and also the user's functions that it calls."""

from __future__ import annotations

import ast
import copy
import functools
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeVar, overload

from ..._runtime.base import Device
from ..._runtime.registry import default_device, get_device
from .profiles import Profile
from .python.rewrite import Rewriter, replaced
from .python.scopes import Scope
from .python.sources import FUTURE_FLAGS, codes_in, is_rewritten, is_users, place_of, source_of
from .sites import Policy

Function = TypeVar("Function", bound=Callable[..., Any])


class Compiler:
    """Makes the twins of functions that have regions in them. They share one policy."""

    def __init__(self, policy: Policy) -> None:
        self.policy, policy.wrap_callee = policy, self
        self._codes: dict[CodeType, CodeType | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (Policy(is_eager=True),)

    def __repr__(self) -> str:
        return "<callee>"

    def __call__(self, callee: Any) -> Any:
        if type(callee) is MethodType and is_users(callee.__func__):
            return MethodType(self.twin(callee.__func__), callee.__self__)
        return self.twin(callee) if is_users(callee) else callee

    def twin(self, function: Any) -> FunctionType:
        """Return a function with the same globals and cells, or `function` if it has no source."""
        original = function.__code__
        if original not in self._codes:
            self._codes[original] = self._rewrite(function)
        code = self._codes[original]
        if code is None:
            return function
        cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
        closure = tuple(cells[name] for name in code.co_freevars)
        twin = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
        twin.__kwdefaults__ = function.__kwdefaults__
        return twin

    def _rewrite(self, function: FunctionType) -> CodeType | None:
        source, original = source_of(function), function.__code__
        if source is None:
            return None
        rewriter, scope = self.policy.rewriter(), source.scope
        try:
            rewritten = _with_regions(scope, rewriter)
            statement = replaced(source.outermost, lambda n: rewritten if n is scope.node else None)
            module = rewriter.compile([statement], scope.filename, original.co_flags & FUTURE_FLAGS)
        except (RecursionError, SyntaxError):
            # Python limits how deeply blocks may be nested, and a region adds one.
            return None
        return next(code for code in codes_in(module) if place_of(code) == place_of(original))


def _with_regions(scope: Scope, rewriter: Rewriter) -> ast.AST:
    node = copy.copy(scope.node)
    assert not isinstance(node, ast.Module)
    node.body, rewriter.scopes[place_of(node)] = rewriter.body(scope), scope
    return node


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

    Parameters
    ----------
    function : callable
        A function or method. Anything else, and a function without source, is returned as it is.
    device : Device or str, optional
        Where the function makes fuseray's own arrays. Work on NumPy's arrays stays on the CPU.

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
    policy = Policy(is_eager=True, sites=[])
    args, keywords = copy.deepcopy((args, keywords))
    compiled = with_policy(inspect.unwrap(function, stop=_is_plain), policy)
    with Profile(policy) as profile:
        compiled(*args, **keywords)
    return profile


def _is_plain(function: Any) -> bool:
    return type(function) is MethodType or (
        is_users(function) and not is_rewritten(function.__code__)
    )


def with_policy(function: Any, policy: Policy) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(with_policy(function.__func__, policy))
    if type(function) is MethodType:
        return MethodType(with_policy(function.__func__, policy), function.__self__)
    if type(function) is not FunctionType:
        return function
    twin = Compiler(policy).twin(function)
    return twin if twin is function else functools.update_wrapper(twin, function)
