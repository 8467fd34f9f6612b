"""`grad`, `value_and_grad` and `vjp`.

1. The function runs once, on stand-ins, and records a graph (`tape`).
2. The graph is computed as lazy array code (`replay`), keeping what the rules will read (`sweeps`).
3. From the last node to the first, each one's rule (`node_rules`, `op_rules`) adds to its operands'
   gradients (`cotangents`). That is lazy array code too, so it fuses like any other.

Under an outer `grad` or `vmap`, steps 2 and 3 are recorded by that in its turn.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._array import Array, cells
from ..._array.creation import asarray, full
from ..._array.interop.dispatch import each_leaf
from ..._graph import batches
from ..._graph.kinds.elementwise import copy
from ..._graph.layout import Shape
from ..._graph.node import Node
from ..._graph.typed_ops import DTYPES
from ..._runtime.base import Device
from ..._runtime.registry import default_device, get_device
from .replay import Value
from .staging import gradients_by_script
from .sweeps import Sweep
from .tape import Tape
from .trees import form_of, leaves_like, leaves_of, with_leaves
from .twins import callee, twin

_NUMBERS = (int, float, complex, np.number, np.bool_)
_Tree = TypeVar("_Tree")


class _Leaf(NamedTuple):
    node: Node
    shape: Shape
    is_scalar: bool

    @classmethod
    def of(cls, array: Array) -> _Leaf:
        return cls(cells.read(array), array._shape, array._scalar)

    def holding(self, value: Value) -> Array:
        """Return a new array of this shape."""
        if type(value) is Node:
            array = cells.wrap(copy(value), self.shape)
        else:
            array = cells.snapshot(value, shape=self.shape)
        return array[()] if self.is_scalar else array


def _is_numeric(value: Any) -> bool:
    return type(value) is Array or (type(value) is np.ndarray and value.dtype in DTYPES)


def _as_input(name: str, value: Any, device: Device) -> Array:
    if type(value) is not Array:
        if not (isinstance(value, _NUMBERS) or _is_numeric(value)):
            raise TypeError(
                f"{name} differentiates by arrays and numbers, and by tuples, lists and "
                f"dictionaries of them, not by a {type(value).__name__}"
            )
        is_number, value = isinstance(value, _NUMBERS), asarray(value, device=device)
        value = value[()] if is_number else value
    if value._dtype.kind not in "fc":
        raise TypeError(f"{name} needs floating-point or complex arguments, not {value._dtype}")
    return value


def _as_result(name: str, value: Any, device: Device) -> Array:
    if not (isinstance(value, _NUMBERS) or _is_numeric(value)):
        raise TypeError(f"{name}: the function must return arrays, not a {type(value).__name__}")
    if type(value) is Array:
        return value
    return asarray(value, device=device)[() if isinstance(value, _NUMBERS) else ...]


class _Trace:
    """One call of a function, recorded."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        call: tuple[Sequence[Any], dict[str, Any]],
        chosen: Collection[int],
        has_aux: bool,
    ) -> None:
        self.name, self.tape, self.aux = name, Tape(), None
        given = (x for x in leaves_of(call) if type(x) is Array)
        self.device = next((x._device for x in given), None) or get_device()
        self.inputs: dict[int, tuple[Any, list[_Leaf]]] = {}
        """The form and the stand-ins of each chosen argument."""
        with default_device(self.device):
            args = [self._argument(at, x, at in chosen) for at, x in enumerate(call[0])]
            options = {key: self._constant(each) for key, each in call[1].items()}
            try:
                with batches.running(self.tape):
                    self._keep(callee(function)(*args, **options), has_aux)
            except Exception:
                # Arrays from outside may have been written to, and must stay usable.
                with suppress(Exception):
                    self.tape.values.compute(held := self.tape.held())
                    self.tape.release(held)
                raise

    def _argument(self, at: int, value: Any, is_chosen: bool) -> Any:
        if not is_chosen:
            return self._constant(value)
        arrays = [_as_input(self.name, each, self.device) for each in leaves_of(value)]
        stand_ins = [self.tape.stand_in(each, True) for each in arrays]
        self.inputs[at] = form_of(value), list(map(_Leaf.of, stand_ins))
        return with_leaves(value, stand_ins)

    def _constant(self, value: Any) -> Any:
        """An array gets a stand-in too, so that the function can use it as room to work in."""

        def replaced(leaf: Any) -> Any:
            if not _is_numeric(leaf):
                return twin(leaf)
            array = leaf if type(leaf) is Array else asarray(leaf, device=self.device)
            return array if array._scalar else self.tape.stand_in(array, False)

        is_tree = isinstance(value, list | tuple | dict)
        if is_tree and not any(map(_is_numeric, leaves_of(value))):
            return value
        return each_leaf(value, replaced)

    def _keep(self, returned: Any, has_aux: bool) -> None:
        if has_aux:
            if not isinstance(returned, tuple | list) or len(returned) != 2:
                raise TypeError(f"{self.name}: with has_aux, the function must return a pair")
            returned, self.aux = returned
        self.form = form_of(returned)
        arrays = (_as_result(self.name, each, self.device) for each in leaves_of(returned))
        self.results = list(map(_Leaf.of, arrays))

    def forwards(self, wants_results: bool) -> Any:
        """Give values to the arrays that outlive the function, and return its results."""
        nodes, held = [each.node for each in self.results], self.tape.held()
        with default_device(self.device):
            others = [*held, *nodes] if wants_results else held
            self.sweep = Sweep(self.tape, self.tape.values, nodes, others)
            self.sweep.forwards()
            return self._finish(held, wants_results)

    def _finish(self, held: list[Node], wants_results: bool) -> Any:
        self.tape.release(held)
        if not wants_results:
            return None
        return with_leaves(self.form, [x.holding(self.tape.values[x.node]) for x in self.results])

    def backwards(self, seeds: Sequence[Array | None], is_last: bool) -> dict[int, Any]:
        """Return the gradient for each chosen argument, given those of the results."""
        pairs = [(x.node, g) for x, g in zip(self.results, seeds, strict=True) if g is not None]
        with default_device(self.device):
            return self._in_forms(self.sweep.backwards(pairs, is_last).totals.final)

    def _in_forms(self, gradient_of: Callable[[Node], Value]) -> dict[int, Any]:
        return {
            at: with_leaves(form, [leaf.holding(gradient_of(leaf.node)) for leaf in leaves])
            for at, (form, leaves) in self.inputs.items()
        }

    def both_ways(self, wants_result: bool, holomorphic: bool) -> tuple[Any, dict[int, Any]]:
        """Return the one number that is the result, and its gradients."""
        try:
            seed = _seed(self, holomorphic)
        except TypeError:
            self.forwards(wants_results=False)
            raise
        result, held = self.results[0].node, self.tape.held()
        variables = [leaf.node for _, leaves in self.inputs.values() for leaf in leaves]
        with default_device(self.device):
            others = [*held, result] if wants_result else held
            found = gradients_by_script(self.tape, result, seed, others, variables)
            if found is None:
                return self.forwards(wants_result), self.backwards([seed], is_last=True)
            gradients = dict(zip(variables, found, strict=True))
            return self._finish(held, wants_result), self._in_forms(gradients.__getitem__)


def _places(name: str, argnums: int | Sequence[int], count: int) -> list[int]:
    numbers = list(map(operator.index, argnums if isinstance(argnums, Sequence) else [argnums]))
    if not all(-count <= each < count for each in numbers):
        raise TypeError(
            f"{name}: argnums is {argnums}, but the call has {count} positional arguments"
        )
    return [each % count for each in numbers]


def _seed(trace: _Trace, holomorphic: bool) -> Array:
    name = trace.name
    if trace.form is not ... or trace.results[0].shape:
        found = f"shape {trace.results[0].shape}" if trace.form is ... else "anything else"
        raise TypeError(
            f"{name}: the function must return one number, not {found}; sum it, use has_aux for "
            "other results, or use vjp"
        )
    node = trace.results[0].node
    if holomorphic:
        dtypes = [x.node.dtype for _, leaves in trace.inputs.values() for x in leaves]
        if any(each.kind != "c" for each in (node.dtype, *dtypes)):
            raise TypeError(
                f"{name}: holomorphic=True needs complex arguments and a complex result"
            )
    elif node.dtype.kind != "f":
        hint = "; pass holomorphic=True, or use vjp" * (node.dtype.kind == "c")
        raise TypeError(f"{name}: the result must be real floating-point, not {node.dtype}{hint}")
    return full(1, 1, node.dtype, device=node.device)


def _differentiated(
    name: str,
    function: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    holomorphic: bool,
) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError(f"{name} takes a function, not {type(function).__name__}")

    @functools.wraps(function)
    def wrapped(*args: Any, **options: Any) -> Any:
        places = _places(name, argnums, len(args))
        trace = _Trace(name, function, (args, options), places, has_aux)
        value, found = trace.both_ways(name != "grad", holomorphic)
        chosen = tuple(found[at] for at in places)
        gradients = chosen if isinstance(argnums, Sequence) else chosen[0]
        if name == "grad":
            return (gradients, trace.aux) if has_aux else gradients
        return ((value, trace.aux) if has_aux else value), gradients

    return wrapped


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
        It is called once for each gradient, on copies of the arrays among its arguments. It may
        write to arrays, loop and branch, and may be written with NumPy.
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
    trace = _Trace("vjp", function, (primals, {}), range(len(primals)), has_aux)
    results = trace.forwards(wants_results=True)

    def seed(result: _Leaf, given: Any) -> Array | None:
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
