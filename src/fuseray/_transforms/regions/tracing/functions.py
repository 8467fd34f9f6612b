"""NumPy's functions and methods that a region does in its own loops.

Each is registered under its names, and takes the arguments that it knows. For any others, and where
it returns None, machine code calls NumPy's own function.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ...._codegen.ir import BOOL, F64, I64, DType, where
from ...._codegen.maths.complexes import Number
from ...._codegen.maths.conversion import convert
from ...._graph import elementwise_rules
from ...._graph.ops import OPS
from ..native.inputs import NUMBER_TYPES
from . import arrays, calls, indexing, memory, nests, reductions, scalars, stores
from .elements import Elements
from .machine import Machine, refuse
from .sizes import Index
from .values import Array, Lane, NewList, Scalar, Selection, Shape, is_constant, is_number, type_of

Handler = TypeVar("Handler", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}

_MODULES = ("numpy", "numpy.linalg", "numpy.fft")
_TOUCH_THE_WORLD = ("load", "save", "from", "gen", "set", "get", "memmap", "show", "info", "test")
_DEPEND_ON_DATA = frozenset(
    """nonzero where argwhere flatnonzero unique bincount compress extract repeat arange roots
    intersect1d union1d trim_zeros delete""".split()  # noqa: SIM905
)


def _does(*names: str, method: str = "") -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        FUNCTIONS.update({functools.reduce(getattr, n.split("."), np): handler for n in names})
        METHODS.update(dict.fromkeys(method.split(), handler))
        return handler

    return register


_signature = functools.cache(inspect.signature)


def _try(handler: Any, m: Machine, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if handler is None:
        return None
    try:
        _signature(handler).bind(m, *args, **keywords)
    except TypeError:
        return None
    return handler(m, *args, **keywords)


def is_in_op_table(function: Any) -> bool:
    op = OPS.get(function.__name__)
    return type(function) is np.ufunc and op is not None and op.numpy is function


def call(m: Machine, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    name = function.__name__
    if is_in_op_table(function):
        result = _ufunc(m, function, args, keywords)
    elif function in NUMBER_TYPES and len(args) == 1 and not keywords and is_number(args[0]):
        result = Scalar(function, scalars.stored_as(m, args[0], np.dtype(function)))
    else:
        if FUNCTIONS.get(function) not in _TAKE_SELECTIONS:
            args = [arrays.as_array(m, e) if type(e) is Selection else e for e in args]
        result = _try(FUNCTIONS.get(function), m, args, keywords)
    if result is None:
        result = m.follow_recipe(function, args, keywords)
    if result is not None:
        return result
    is_numpys = type(function) is np.ufunc or function.__module__ in _MODULES
    if not is_numpys or name.startswith(_TOUCH_THE_WORLD):
        refuse(f"it calls `{name}`")
    return calls.call_library(m, function, args, keywords, name in _DEPEND_ON_DATA)


def call_method(m: Machine, owner: Any, name: str, args: Sequence[Any], keywords: Any) -> Any:
    if type(owner) is Selection and METHODS.get(name) not in _TAKE_SELECTIONS:
        owner = arrays.as_array(m, owner)
    if name == "fill" and type(owner) is Array and len(args) == 1 and is_number(args[0]):
        return stores.assign(m, owner, args[0])()
    result = _try(METHODS.get(name), m, [owner, *args], keywords)
    if result is None:
        result = m.follow_recipe(getattr(type_of(owner), name, None), [owner, *args], keywords)
    if result is not None:
        return result
    if not hasattr(type_of(owner), name) or name.startswith(("to", "dump", "set", "resize", "_")):
        refuse(f"it calls the method `{name}`")
    method = getattr(type_of(owner), name)
    return calls.call_library(m, method, [owner, *args], keywords, name in _DEPEND_ON_DATA)


def _ufunc(m: Machine, ufunc: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    outs = [*args[ufunc.nin :], *keywords.values()]
    if (
        len(args) < ufunc.nin
        or set(keywords) - {"out"}
        or [type(e) for e in outs] not in ([], [Array])
    ):
        return None
    result = arrays.apply(m, ufunc.__name__, *args[: ufunc.nin])
    for out in outs:
        stores.write_result(m, out, result)
    return outs[0] if outs else result


def outer(m: Machine, name: str, a: Any, b: Any) -> Any:
    a, b = arrays.as_array(m, a), arrays.as_array(m, b)
    column = a.view((*a.shape, *[1] * b.ndim), (*a.axes, *[(None, 0)] * b.ndim))
    return arrays.apply(m, name, column, b)


# Arguments.


def _items(value: Any) -> Sequence[Any]:
    return value.items if type(value) is NewList else value if type(value) is tuple else [value]


def _dtype(given: Any, default: Any) -> DType:
    named = default if given is None else calls.library_object(given) or given
    try:
        dtype = np.dtype(named) if is_constant(named) else None
    except TypeError:
        dtype = None
    if dtype is None or dtype.type not in NUMBER_TYPES or not dtype.isnative:
        refuse("it makes an array whose dtype is not a plain number's")
    return np.dtype(dtype.type)


def _shape(m: Machine, given: Any) -> Shape:
    shape = tuple(scalars.to_length(m, each) for each in _items(given))
    for length in shape:
        m.require(length, "a length is negative")
    if len(shape) > 1 and not all(isinstance(length, int) for length in shape):
        m.guard(math.prod(m.integer(n).to(F64) for n in shape) < 2.0**44)  # type: ignore[arg-type]
    return shape


def _axis(m: Machine, given: Any, rank: int) -> int:
    axis = m.fixed(scalars.to_index(m, given))
    m.require(min(axis + rank, rank - 1 - axis), "an axis is out of range")
    return axis % rank


def _axes(m: Machine, given: Any, rank: int) -> list[int]:
    axes = list(range(rank)) if given is None else [_axis(m, e, rank) for e in _items(given)]
    m.require(len(set(axes)) - len(axes), "an axis is given twice")
    return axes


# New arrays.


def _filled(m: Machine, value: Any, dtype: DType, shape: Shape, order: Any = None) -> Any:
    if value is None:
        return arrays.empty(m, dtype, shape, order)
    if not is_number(value):
        return None
    return arrays.full(m, scalars.stored_as(m, value, dtype), dtype, shape, order)


def _like(m: Machine, a: Any, value: Any, dtype: Any) -> Any:
    if type(a) is not Array or any(
        axis is None and n != 1 for (axis, _), n in zip(a.axes, a.shape, strict=True)
    ):
        return None
    return _filled(m, value, _dtype(dtype, a.dtype), a.shape, memory.common_order([a], a.ndim))


def _register_makers(name: str, value: int | None) -> None:
    _does(name)(
        lambda m, shape, dtype=None: _filled(m, value, _dtype(dtype, F64), _shape(m, shape))
    )
    _does(name + "_like")(lambda m, a, dtype=None: _like(m, a, value, dtype))


for _name, _value in (("zeros", 0), ("ones", 1), ("empty", None)):
    _register_makers(_name, _value)
FUNCTIONS[np.ndarray] = FUNCTIONS[np.empty]


@_does("full")
def _full(m: Machine, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if not is_number(fill_value):
        return None
    return _filled(m, fill_value, _dtype(dtype, scalars.dtype_of(fill_value)), _shape(m, shape))


@_does("eye", "identity")
def _eye(m: Machine, N: Any, *, dtype: Any = None) -> Array:
    chosen = _dtype(dtype, F64)

    def compute(elements: Elements, _: Any, index: Sequence[Lane]) -> Number:
        return convert(elements.numbers(index[0]).eq(elements.numbers(index[1])), chosen)

    return arrays.by_index(m, chosen, _shape(m, (N, N)), compute)


@_does("arange")
def _arange(m: Machine, first: Any, stop: Any = None, /) -> Any:
    ends = (0, first) if stop is None else (first, stop)
    if not all(type_of(each) is int for each in ends):
        return None
    start, end = (scalars.to_length(m, each) for each in ends)
    shape = (
        end - start if m.assume(end - start, "a range is not empty") else m.larger(end - start, 0),
    )
    return arrays.by_index(
        m, I64, shape, lambda e, _, index: e.numbers(index[0]) + m.integer(start)
    )


@_does("array")
def _array(m: Machine, object: Any, dtype: Any = None) -> Any:
    if type(object) is Array:
        return arrays.cast(m, object, _dtype(dtype, object.dtype))
    return arrays.from_nested(m, object, None if dtype is None else _dtype(dtype, None))


@_does("asarray", "asanyarray")
def _asarray(m: Machine, a: Any, dtype: Any = None) -> Any:
    return a if type(a) is Array and _dtype(dtype, a.dtype) == a.dtype else _array(m, a, dtype)


@_does("copy")
def _copy(m: Machine, a: Any) -> Any:
    return _array(m, a)


@_does(method="copy")
def _copy_in_c_order(m: Machine, a: Any) -> Any:
    return arrays.cast(m, a, a.dtype, range(a.ndim)) if type(a) is Array else a


@_does(method="astype")
def _astype(m: Machine, a: Any, dtype: Any) -> Any:
    if type(a) is Array:
        return _array(m, a, dtype)
    chosen = _dtype(dtype, None)
    return Scalar(chosen.type, convert(scalars.natural(m, a), chosen))


@_does("concatenate")
def _concatenate(m: Machine, arrays_: Any, /, axis: Any = 0) -> Any:
    if type(arrays_) not in (tuple, NewList) or axis is None or not _items(arrays_):
        return None
    pieces = [arrays.as_array(m, each) for each in _items(arrays_)]
    rank = pieces[0].ndim
    if any(each.ndim != rank or not rank for each in pieces):
        refuse("it joins arrays of different ranks")
    if any(memory.common_order([each], rank) != tuple(range(rank)) for each in pieces):
        return None
    along, dtype = _axis(m, axis, rank), np.result_type(*(each.dtype for each in pieces))
    shape = [
        sum(e.shape[at] for e in pieces) if at == along else n
        for at, n in enumerate(pieces[0].shape)
    ]
    for piece in pieces:
        for at in set(range(rank)) - {along}:
            m.require_equal(piece.shape[at], shape[at], "it joins arrays whose shapes do not match")
    result = arrays.empty(m, dtype, tuple(shape))
    origin: list[Index] = [0] * rank
    for piece in pieces:
        arrays.keep_costly_parts(m, piece)
        nests.copy(
            m, [result.view(piece.shape, result.axes, origin)], [arrays.cast(m, piece, dtype)]
        )
        origin[along] += piece.shape[along]
    return result


def _stacked(m: Machine, given: Any, prepare: Callable[[Array], Array], axis: Any) -> Any:
    if type(given) not in (tuple, NewList):
        return None
    pieces = tuple(prepare(arrays.as_array(m, each)) for each in _items(given))
    return _concatenate(m, pieces, axis if axis is not None else int(pieces[0].ndim > 1))


def _at_least(m: Machine, rank: int) -> Callable[[Array], Array]:
    return lambda a: indexing.view(m, a, (None,) * max(rank - a.ndim, 0))


_does("hstack")(lambda m, tup: _stacked(m, tup, _at_least(m, 1), None))
_does("vstack")(lambda m, tup: _stacked(m, tup, _at_least(m, 2), 0))
_does("stack")(
    lambda m, arrays, axis=0: _stacked(m, arrays, lambda a: _with_axis(m, a, axis), axis)
)


# Views.


def _only_arrays(handler: Handler) -> Any:
    @functools.wraps(handler)
    def checked(m: Machine, a: Any, *args: Any, **keywords: Any) -> Any:
        return handler(m, a, *args, **keywords) if type(a) is Array and a.ndim else None

    return checked


def _with_axis(m: Machine, a: Any, axis: Any) -> Any:
    a = arrays.as_array(m, a)
    return indexing.view(m, a, (*[slice(None)] * _axis(m, axis, a.ndim + 1), None))


_does("expand_dims")(_with_axis)


@_does("transpose")
@_only_arrays
def transpose(m: Machine, a: Array, axes: Any = None) -> Any:
    order = range(a.ndim)[::-1] if axes is None else _axes(m, axes, a.ndim)
    return arrays.transposed(a, order) if len(order) == a.ndim else None


@_does("flip")
@_only_arrays
def _flip(m: Machine, a: Array, /, axis: Any = None) -> Array:
    axes = _axes(m, axis, a.ndim)
    return indexing.view(
        m, a, tuple(slice(None, None, -1 if at in axes else 1) for at in range(a.ndim))
    )


@_does("reshape")
@_only_arrays
def _reshape(m: Machine, a: Array, shape: Any, /) -> Any:
    lengths = [scalars.to_length(m, each) for each in _items(shape)]
    if lengths.count(-1) == 1:
        others = m.times(*(n for n in lengths if n != -1))
        if not isinstance(others, int) or others < 1:
            return None
        lengths[lengths.index(-1)] = m.divided(m.times(*a.shape), others)
    return arrays.reshaped(m, a, _shape(m, tuple(lengths)))


def _spread(handler: Callable[..., Any]) -> Callable[..., Any]:
    """A method takes `(2, 3)` also as two arguments."""
    return lambda m, a, *given: handler(m, a, given[0] if len(given) == 1 else given or None)


METHODS.update(transpose=_spread(transpose), reshape=_spread(_reshape))


@_does("ravel", method="ravel")
@_only_arrays
def _ravel(m: Machine, a: Array) -> Any:
    nests.compute(m, [a.data])
    return _reshape(m, a, -1) if memory.is_dense(m, a, range(a.ndim)) else None


@_does(method="flatten")
@_only_arrays
def _flatten(m: Machine, a: Array) -> Any:
    return _copy(m, a) if a.ndim == 1 else None


# Elements at other places.


@_does("roll")
@_only_arrays
def _roll(m: Machine, a: Array, shift: Any, axis: Any = None) -> Any:
    if not scalars.is_integer(shift) or not (scalars.is_integer(axis) or a.ndim == 1):
        return None
    along = 0 if axis is None else _axis(m, axis, a.ndim)
    length = a.shape[along]
    m.require(length - 1, "it rolls an empty array")
    back = scalars.operate(m, "remainder", -scalars.to_length(m, shift), length)
    nests.compute_if_costly(m, a, arrays.WORTH_KEEPING)

    def wrapped(at: Any) -> Any:
        return where(at < m.integer(length), at, at - m.integer(length))

    def compute(elements: Elements, operands: list[Array], index: Sequence[Lane]) -> Number:
        lane = index[along]
        first = m.atom(wrapped(m.integer(lane.first + back)))
        if elements.lanes == 1 or (lane.step == 0 and lane.each is None):
            moved = Lane(first)
        else:
            last = m.integer(first + lane.step * (elements.lanes - 1))
            is_even = (last < m.integer(length)) & (last >= 0)
            if lane.each is not None:
                is_even = None if lane.is_even is None else is_even & lane.is_even  # type: ignore[assignment]
            moved = Lane(
                first, lane.step, wrapped(elements.numbers(lane) + m.integer(back)), is_even
            )
        return elements.read(operands[0], [*index[:along], moved, *index[along + 1 :]])

    m.add_gain(30)
    order = memory.common_order([a], a.ndim)
    return arrays.by_index(m, a.dtype, a.shape, compute, a, order=order, cost=2)


def _triangle(m: Machine, a: Any, k: Any, is_upper: bool) -> Any:
    if type(a) is not Array or a.ndim != 2:
        return None
    diagonal = m.integer(scalars.to_length(m, k))

    def compute(elements: Elements, _: Any, index: Sequence[Lane]) -> Number:
        above = elements.numbers(index[1]) - elements.numbers(index[0])
        return above >= diagonal if is_upper else above <= diagonal

    return arrays.apply(m, "where", arrays.by_index(m, BOOL, a.shape, compute), a, a.dtype.type(0))


_does("triu")(lambda m, a, /, k=0: _triangle(m, a, k, is_upper=True))
_does("tril")(lambda m, a, /, k=0: _triangle(m, a, k, is_upper=False))


@_does("diff")
@_only_arrays
def _diff(m: Machine, a: Array, *, axis: Any = -1) -> Any:
    before = [slice(None)] * _axis(m, axis, a.ndim)
    later, earlier = (indexing.get(m, a, (*before, s)) for s in (slice(1, None), slice(None, -1)))
    return arrays.apply(m, "not_equal" if a.dtype == BOOL else "subtract", later, earlier)


# Element-wise functions that are no ufuncs.


@_does("where")
def _where(m: Machine, condition: Any, x: Any, y: Any, /) -> Any:
    if not any(type(each) is Array and each.ndim for each in (condition, x, y)):
        return None
    return arrays.apply(m, "where", condition, x, y)


@_does("clip", method="clip")
def _clip(m: Machine, a: Any, a_min: Any, a_max: Any) -> Any:
    a = a if type(a) is Array else arrays.apply(m, "positive", a)
    if (a_min is None and a_max is None) or scalars.dtype_of(a).kind == "c":
        return None

    def limit(name: str, x: Any, bound: Any) -> Any:
        return arrays.apply(m, name, x, bound)

    limited = elementwise_rules.clip(limit, a, a_min, a_max)
    return arrays.apply(m, "positive", a) if limited is a else limited


@_does("real")
def real_part(m: Machine, val: Any) -> Any:
    return None if type(val) is Array else _part(m, val, 0)


@_does("imag")
def imaginary_part(m: Machine, val: Any) -> Any:
    return None if type(val) is Array else _part(m, val, 1)


def _part(m: Machine, value: Any, at: int) -> Any:
    number = scalars.natural(m, value)
    if not isinstance(number, tuple):
        return None
    return Scalar(float if type_of(value) is complex else number[at].dtype.type, number[at])


@_does(method="conj conjugate")
@_only_arrays
def _conjugate(m: Machine, a: Array) -> Any:
    return arrays.apply(m, "conjugate", a) if a.dtype.kind == "c" else None


# Reductions and products.


def _register_reduction(name: str, *others: str) -> Callable[..., Any]:
    def reduction(m: Machine, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        if type(a) is Selection and not (name in ("sum", "mean") and axis is None and not keepdims):
            a = arrays.as_array(m, a)
        if type(a) is Scalar and name == "sum" and scalars.dtype_of(a).kind == "f" and axis is None:
            return arrays.apply(m, "add", a, 0)
        if type(a) not in (Array, Selection) or type(keepdims) is not bool:
            return None
        rank = a.dense.ndim if type(a) is Selection else a.ndim
        if not rank or ("arg" in name and type(axis) is tuple):
            return None
        return reductions.named(m, name, a, sorted(_axes(m, axis, rank)), keepdims)

    return _does(name, *others, method=name)(reduction)


_TAKE_SELECTIONS = [_register_reduction(name) for name in ("sum", "mean")]
_register_reduction("max", "amax")
_register_reduction("min", "amin")
for _name in ("prod", "any", "all", "argmax", "argmin", "var", "std"):
    _register_reduction(_name)


@_does("matmul", "dot", method="dot")
def product(m: Machine, a: Any, b: Any, /) -> Any:
    return reductions.product(m, a, b) if type(a) is type(b) is Array else None


@_does("outer")
def _outer(m: Machine, a: Any, b: Any) -> Any:
    are_vectors = type(a) is type(b) is Array and a.ndim == b.ndim == 1
    return outer(m, "multiply", a, b) if are_vectors else None


@_does("linalg.norm")
@_only_arrays
def _norm(m: Machine, x: Array, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    axes = _axes(m, axis, x.ndim)
    is_euclidean = ord is None or (type(ord) is int and ord == 2 and len(axes) == 1)
    if not is_euclidean or x.dtype.kind != "f" or type(keepdims) is not bool or len(axes) > 2:
        return None
    total = reductions.named(m, "sum", arrays.apply(m, "square", x), sorted(axes), keepdims)
    return arrays.apply(m, "sqrt", total)


@_does("cross")
def _cross(m: Machine, a: Any, b: Any) -> Any:
    if not (type(a) is type(b) is Array and a.shape == b.shape == (3,)):
        return None

    def term(i: int, j: int) -> Any:
        return arrays.apply(m, "multiply", indexing.get(m, a, i % 3), indexing.get(m, b, j % 3))

    parts = (arrays.apply(m, "subtract", term(i + 1, i + 2), term(i + 2, i + 1)) for i in range(3))
    return arrays.from_nested(m, tuple(parts))
