"""`grad`, `value_and_grad` and `vjp`.

1. The function runs once, on stand-ins, and records a graph (`tape`).
2. The graph is computed as lazy array code (`replay`), keeping what the rules will read (`sweeps`).
3. From the last node to the first, each one's rule (`node_rules`, `op_rules`) adds to its operands'
   gradients (`cotangents`). That is lazy array code too, so it fuses like any other.

Under an outer `grad` or `vmap`, steps 2 and 3 are recorded by that in its turn. Later calls skip
them if the graph is the same (`staging`, `launches`), and step 1 if it has to be (`shortcuts`).
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ..._array import Array, cells
from ..._array.creation import asarray
from ..._array.interop.dispatch import each_leaf
from ..._runtime.registry import opened_gpus
from ..regions.python.resume import is_watched
from ..regions.replays.calls import Calls
from ..regions.replays.gate import Gate
from .shortcuts import Situation
from .traces import Arguments, Leaf, Trace
from .trees import leaves_like

_Tree = TypeVar("_Tree")
_replays: WeakKeyDictionary[Any, Calls] = WeakKeyDictionary()


def _places(name: str, argnums: int | Sequence[int], count: int) -> list[int]:
    numbers = list(map(operator.index, argnums if isinstance(argnums, Sequence) else [argnums]))
    if not all(-count <= each < count for each in numbers):
        raise TypeError(
            f"{name}: argnums is {argnums}, but the call has {count} positional arguments"
        )
    return [each % count for each in numbers]


def _differentiated(
    name: str,
    function: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    holomorphic: bool,
    is_compiled: bool = False,
) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError(f"{name} takes a function, not {type(function).__name__}")

    settings = name, function, argnums, has_aux, holomorphic
    is_compiled = is_compiled or _is_under_jit(function)

    @functools.wraps(function)
    def wrapped(*args: Any, **options: Any) -> Any:
        places = _places(name, argnums, len(args))
        given = Arguments(name, args, options, places)
        forms = name, has_aux, holomorphic, is_compiled, *places, given.forms
        situation = Situation.of([function, *given.without_arrays()], forms, given.device)
        shortcut = situation and situation.shortcut()
        if not (outcome := shortcut and shortcut(given)):
            situation = situation if situation and situation.may_return() else None
            trace = Trace(name, function, given, has_aux)
            outcome = trace.both_ways(name != "grad", holomorphic, situation, is_compiled)
        value, aux, found = outcome
        chosen = tuple(found[at] for at in places)
        gradients = chosen if isinstance(argnums, Sequence) else chosen[0]
        if name == "grad":
            return (gradients, aux) if has_aux else gradients
        return ((value, aux) if has_aux else value), gradients

    compiled = functools.partial(_compiled, settings)
    vars(wrapped)["_under_jit"] = wrapped.__code__, compiled  # type: ignore[attr-defined]
    return wrapped


def _compiled(settings: tuple[str, Any, Any, bool, bool]) -> Callable[..., Any]:
    """What `jit` makes of a gradient. On a GPU, a replay of the whole call is the quickest way."""
    plain: Any = _differentiated(*settings, is_compiled=True)
    # In the closure, the recordings would make the function look impure to an outer `jit`.
    _replays[plain] = Calls()

    @functools.wraps(plain)
    def wrapped(*args: Any, **options: Any) -> Any:
        found = opened_gpus and not is_watched() and _replays[plain].attempt(plain, [args, options])
        return found[0] if found else plain(*args, **options)

    return wrapped


def _is_under_jit(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and Gate in map(type, code.co_consts)


def grad(
    function: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """Turn a function that returns a number into one that returns its gradient.

    Parameters
    ----------
    function : callable
        It is called on copies of the arrays among its arguments, and may write to those that
        overlap no other. It may loop and branch, and may be written with NumPy.
    argnums : int or sequence of ints
        The positional arguments to differentiate by. Each is a floating-point or complex array or
        number, or nested tuples, lists and dictionaries of those.
    has_aux : bool
        The function returns a pair: the number, and anything else, which is passed on.
    holomorphic : bool
        The function is complex, and has a complex derivative.

    Returns
    -------
    callable
        It takes the arguments of `function`, and returns a gradient with the form, shapes and
        dtypes of the chosen argument, or a tuple of them if `argnums` is a sequence. With
        `has_aux`, it returns the pair `(gradient, aux)`.

    Examples
    --------
    >>> def energy(u):
    ...     u[1:-1] = u[:-2] * u[2:]
    ...     return u.sum()
    >>> fr.grad(energy)(fr.asarray([2.0, 5.0, 3.0])).tolist()
    [4.0, 0.0, 3.0]
    """
    return _differentiated("grad", function, argnums, has_aux, holomorphic)


def value_and_grad(
    function: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """Like `grad`, but return the function's own result along with the gradient.

    Parameters
    ----------
    function, argnums, has_aux, holomorphic
        As for `grad`.

    Returns
    -------
    callable
        It returns `(value, gradient)`, or with `has_aux`, `((value, aux), gradient)`.

    Examples
    --------
    >>> [float(each) for each in fr.value_and_grad(lambda x: x**3)(2.0)]
    [8.0, 12.0]
    """
    return _differentiated("value_and_grad", function, argnums, has_aux, holomorphic)


def vjp(function: Callable[..., Any], *primals: object, has_aux: bool = False) -> tuple[Any, ...]:
    """Call a function, and return its results and a way to multiply a vector with its Jacobian.

    Parameters
    ----------
    function : callable
        As for `grad`, but it may return any arrays, in nested tuples, lists and dictionaries.
    *primals
        Its arguments, all of which are differentiated by.
    has_aux : bool
        The function returns a pair, whose second part is only passed on.

    Returns
    -------
    results
        What `function` returns.
    pullback : callable
        It takes a gradient with the form and shapes of the results, and returns a tuple with the
        gradient for each argument. It may be called any number of times.
    aux
        Only with `has_aux`.

    Examples
    --------
    >>> y, pullback = fr.vjp(fr.cumsum, fr.ones(3))
    >>> pullback(fr.asarray([1.0, 0.0, 10.0]))[0].tolist()
    [11.0, 10.0, 10.0]
    """
    trace = Trace("vjp", function, Arguments("vjp", primals, {}, range(len(primals))), has_aux)
    results = trace.forwards(wants_results=True)

    def seed(result: Leaf, given: Any) -> Array | None:
        if given is None:
            return None
        gradient = asarray(given, device=result.node.device)
        if gradient.shape != result.shape:
            raise ValueError(
                f"vjp: a gradient has shape {gradient.shape}, but its result has {result.shape}"
            )
        return cells.snapshot(gradient, shape=(gradient.size,))

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        given = leaves_like("vjp: like the result, the gradient", trace.form, cotangent)
        return tuple(trace.backwards(list(map(seed, trace.results, given)), False).values())

    aux, trace.aux = trace.aux, None
    return (results, pullback, aux) if has_aux else (results, pullback)


def stop_gradient(x: _Tree) -> _Tree:
    """Return the same values as a constant, which no derivative flows through.

    Under `grad`, the result may be turned into a Python number or given to any library.

    Parameters
    ----------
    x : array_like, or nested tuples, lists and dictionaries of them

    Returns
    -------
    The same, with a copy of each fuseray array

    Examples
    --------
    >>> float(fr.grad(lambda x: x * fr.stop_gradient(x))(3.0))
    3.0
    """

    def stopped(leaf: Any) -> Any:
        if type(leaf) is not Array:
            return leaf
        return leaf.copy() if (found := cells.detached(leaf)) is leaf else found

    return each_leaf(x, stopped)
