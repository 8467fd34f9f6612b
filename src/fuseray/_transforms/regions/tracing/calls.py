"""Call NumPy from machine code, for what loops of our own would not beat: BLAS, FFT, sorting.

What a call gives is learnt by making it once on small samples. For `np.linalg.solve(a, b)`:

    shapes in the region       (n, n), (n, 3)
    shapes of the samples      (11, 11), (11, 3)  gives (11, 3), so the result has the shape (n, 3)

The result is checked against that each time. The samples are read-only, so a function that writes
to its arguments is found out and left to Python. A trial ends as soon as it makes a NaN or an
infinity, since LAPACK would print a complaint about those, or never return.
"""

from __future__ import annotations

import contextlib
import inspect
import itertools
import math
import operator
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...._codegen.ir import Value
from ..native import own_arrays
from ..native.inputs import TINY_LENGTH, with_keywords
from ..python.isolation import Silence
from . import arrays, boxes, estimates, memory, nests, scalars
from .boxes import Boxer
from .machine import Machine, refuse
from .sizes import Index, Size, example_of
from .values import (
    Array,
    Known,
    NewList,
    NotOnGpuError,
    Scalar,
    Selection,
    data_of,
    describe,
    is_constant,
    whole,
)

_SAMPLE_LENGTHS = (11, 19, 13, 17, 23, 29)
_MOST_SAMPLE_NUMBER = 1 << 22
_SAME_ON_GPUS = (
    *(np.matmul, np.dot, operator.getitem, operator.setitem, np.nonzero),
    *(np.fft.fft, np.fft.ifft, np.fft.fft2, np.fft.ifft2, np.fft.fftn, np.fft.ifftn),
)
"""On a GPU, these differ from NumPy's in the order of their sums at most."""


SCIPY = tuple(
    f"scipy.{each}." for each in ("linalg", "fft", "fftpack", "ndimage", "signal", "special")
)
"""The parts of SciPy whose functions only compute a result."""


def library_object(value: Any) -> Any:
    """Return the function or type of NumPy's or Python's that a value is, or None."""
    # A `vectorize` passes for one of NumPy's functions, but runs the user's.
    if (
        type(value) is not Known
        or not callable(value.object)
        or isinstance(value.object, np.vectorize)
    ):
        return None
    if function := own_arrays.numpys_function(value.object):
        return function
    module = getattr(value.object, "__module__", None) or ""
    is_ours = module.partition(".")[0] in (
        "numpy",
        "builtins",
        "math",
        "cmath",
    ) or module.startswith(SCIPY)
    is_function = is_ours and hasattr(value.object, "__name__")
    return value.object if is_function or type(value.object) is np.ufunc else None


class _Samples:
    def __init__(self, m: Machine, are_small: bool = True, vary: bool = False) -> None:
        """If they are not small, they have the sizes that the region is traced with.

        Unless they `vary`, integers are zero, which suits any index, and other numbers are one.
        """
        self._m, self._are_small, self._vary = m, are_small, vary
        self.lengths: dict[Index, int] = {}
        self.is_exact = True
        """Whether the samples have the very sizes that the arguments will have."""

    def length(self, length: Index) -> int:
        if isinstance(length, int) and (length <= TINY_LENGTH or not self._are_small):
            return length
        if not self._are_small:
            self.is_exact = False
            return self.lengths.setdefault(length, example_of(length) or _SAMPLE_LENGTHS[0])
        if length not in self.lengths and len(self.lengths) == len(_SAMPLE_LENGTHS):
            refuse("a call has arrays of too many different lengths")
        self.is_exact = False
        return self.lengths.setdefault(length, _SAMPLE_LENGTHS[len(self.lengths) % 6])

    def of(self, value: Any) -> Any:
        if type(value) is Array:
            return self._array(value)
        if type(value) in (tuple, NewList):
            items = map(self.of, value if type(value) is tuple else value.items)
            return tuple(items) if type(value) is tuple else list(items)
        if type(value) is slice:
            return slice(*self.of((value.start, value.stop, value.step)))
        if type(value) is int and value in self.lengths:
            return self.lengths[value]
        if type(value) is Size:
            is_length = (example_of(value) or 9) > TINY_LENGTH and self._are_small
            return self.length(value) if is_length or value in self.lengths else self._small(value)
        if type(value) is Scalar:
            is_length = scalars.is_integer(value)
            return value.type(self.of(scalars.to_index(self._m, value)) if is_length else 1)
        if isinstance(library_object(value), type):
            return value.object
        if not is_constant(value) or (type(value) is int and value > _MOST_SAMPLE_NUMBER):
            refuse(f"it passes {describe(value)} to NumPy")
        return value

    def _small(self, size: Size) -> int:
        self.is_exact = False
        return 1 if (example := example_of(size)) is None else example

    def _array(self, array: Array) -> Any:
        shape = tuple(map(self.length, array.shape))
        if math.prod(shape) > _MOST_SAMPLE_NUMBER:
            refuse("a call has an array that is too large to try it on")
        order = memory.common_order([array], array.ndim)
        sample = np.ones([shape[axis] for axis in order], array.dtype).transpose(np.argsort(order))
        if self._vary:
            sample[...] = np.arange(sample.size).reshape(sample.shape) % 100 + 1
        elif array.dtype.kind in "iu":
            sample[...] = 0
        if array.dtype.kind in "fc" and array.ndim > 1:
            sample += np.eye(*shape[-2:], dtype=array.dtype)  # It can be inverted and factored.
        sample.flags.writeable = False
        return sample

    def result_lengths(self, result: Any, depends_on_data: bool) -> Any:
        if type(result) is tuple:
            return [self.result_lengths(each, depends_on_data) for each in result]
        known = {sample: length for length, sample in self.lengths.items()}

        def length(n: int) -> Any:
            if depends_on_data or not (self._are_small or self.is_exact or n == 1):
                return None
            return known.get(n, n if self.is_exact or n <= TINY_LENGTH else None)

        return list(map(length, result.shape if isinstance(result, np.ndarray) else ()))


def _settled(m: Machine, value: Any) -> Any:
    if type(value) is Selection:
        return arrays.as_array(m, value)
    return tuple(_settled(m, each) for each in value) if type(value) is tuple else value


def _require_on_gpu(m: Machine, function: Any, args: Sequence[Any]) -> None:
    """NumPy passes most calls on to fuseray. A program with NumPy's arrays gets only a few so."""
    is_passed_on = type(function) in (np.ufunc, type(np.sum), type(np.ndarray.sum)) and m.is_own
    has_arrays = bool(data_of(args))
    is_known = any(function is each for each in _SAME_ON_GPUS)
    if m.is_in_kernel or not (is_known or is_passed_on if has_arrays else not m.is_own):
        raise NotOnGpuError(f"it calls `{getattr(function, '__name__', 'a function')}`")


def call_with_objects(
    m: Machine, function: Any, args: Sequence[Any], writes: bool = False
) -> Value:
    if m.silences:
        refuse("it calls one of NumPy's routines under `errstate`")  # That one might warn.
    nests.compute(m, data_of(args))
    m.note_call()
    estimates.charge_call(m, function, data_of(args))
    if m.gpu:
        _require_on_gpu(m, args[0] if function is with_keywords else function, args)
        function, args = own_arrays.borders().call, [function, *args]
    boxer = Boxer(m, goes_on=True, is_for_numpy=True)
    result = boxes.call(m, boxer.box(function), list(map(boxer.box, args)))
    m.guard(result.ne(0), is_after_effect=writes)
    m.spend(sum((m.times(*each.shape, 10) for each in data_of(args)), 10_000))
    return result


def call_for_effect(m: Machine, function: Any, args: Sequence[Any]) -> None:
    args = _settled(m, tuple(args))
    _Samples(m).of(args)  # It refuses whatever could run the user's code.
    call_with_objects(m, function, args, writes=True)
    m.run("forget")


@contextlib.contextmanager
def _refusing_draws(function: Any) -> Iterator[None]:
    """A few of SciPy's functions, such as `logm`, draw from the program's global random stream."""
    if not (getattr(function, "__module__", None) or "").startswith(SCIPY):
        yield
        return
    before = np.random.get_state(legacy=False)
    yield
    if pickle.dumps(np.random.get_state(legacy=False)) != pickle.dumps(before):
        np.random.set_state(before)
        refuse(f"it calls `{function.__name__}`, which draws random numbers")


def _may_overwrite(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> bool:
    """With `overwrite_a=True` or an `output`, SciPy may write even to a read-only sample."""
    given = dict(keywords)
    with contextlib.suppress(TypeError, ValueError):
        given |= inspect.signature(function).bind(*args, **keywords).arguments
    overwrites = (value is not False for name, value in given.items() if "overwrite" in name)
    return any(overwrites) or type(given.get("output")) is Array


def _tried(m: Machine, function: Any, names: Any, every: Any) -> tuple[_Samples, Any]:
    """Small samples may not suit the other arguments, as in `np.partition(a, 50)`."""
    errors: Any = "ignore" if type(function) is np.ufunc else "raise"
    for are_small, vary in itertools.product((True, False), (False, True)):
        samples = _Samples(m, are_small, vary)
        for each in every:
            if type(each) is Array:
                samples.of(each)
        examples = samples.of(every)
        with _refusing_draws(function), Silence(), np.errstate(all=errors, under="ignore"):
            try:
                return samples, with_keywords(function, names, *examples)
            except Exception as error:
                failure = str(error)
    refuse(f"`{getattr(function, '__name__', '')}` gives no result to go by: {failure}")


def call_library(
    m: Machine,
    function: Any,
    args: Sequence[Any],
    keywords: dict[str, Any],
    depends_on_data: bool = False,
    stand_in: Any = None,
    on_return: Callable[[Value], None] | None = None,
) -> Any:
    """Call a function that changes nothing. A draw has a `stand_in` for the samples."""
    module = getattr(function, "__module__", None) or ""
    is_elementwise = type(function) is np.ufunc and not function.signature
    if m.is_own and (is_elementwise or module.startswith(SCIPY)):
        refuse(f"it calls `{function.__name__}`")
    if module.startswith(SCIPY) and _may_overwrite(function, args, keywords):
        refuse(f"it lets `{function.__name__}` overwrite an argument")
    every, names = _settled(m, (*args, *keywords.values())), tuple(keywords)
    samples, sample = _tried(m, stand_in or function, names, every)
    if isinstance(sample, list) or sample is None:
        refuse(f"`{(stand_in or function).__name__}` gives no array or number")
    kind = type(sample)
    if isinstance(sample, tuple) and hasattr(kind, "_fields") and m.here in m.taken_apart:
        sample = tuple(sample)
    if on_return and m.gpu and isinstance(sample, np.ndarray):
        raise NotOnGpuError("it draws an array")  # Python could be handed its stand-in.
    if names:
        function, every = with_keywords, (function, names, *every)
    address = call_with_objects(m, function, every)
    if on_return:
        on_return(address)
    lengths = samples.result_lengths(sample, depends_on_data)
    if depends_on_data and type(sample) is np.ndarray and function is not with_keywords:
        lengths = [n if n <= TINY_LENGTH and at else None for at, n in enumerate(sample.shape)]
    m.takes_stand_ins = True
    result = _with_lengths(
        m, boxes.unbox_like(m, address, sample, _unknown(lengths), kind), lengths
    )
    m.takes_stand_ins = False
    m.run("forget")
    return result


def _unknown(lengths: list[Any]) -> list[Any]:
    return [_unknown(each) if type(each) is list else None for each in lengths]


def _with_lengths(m: Machine, result: Any, guesses: list[Any], place: Any = ()) -> Any:
    """Check the lengths that the samples suggest. One that proves wrong is left open next time."""
    if type(result) is tuple:
        pairs = enumerate(zip(result, guesses, strict=True))
        return tuple(_with_lengths(m, *pair, (*place, at)) for at, pair in pairs)
    if type(result) is not Array:
        return result
    data, shape = result.data, list(result.shape)
    for axis, guess in enumerate(guesses):
        lesson = m.lesson(f"length {(*place, axis)} of a result")
        if guess is not None and lesson not in m.lessons:
            m.guard(m.integer(shape[axis]).eq(m.integer(guess)), lesson)
            shape[axis] = guess
    if memory.is_dense(m, result, data.order):
        data.strides = memory.dense_strides(m, tuple(shape), data.order)
    data.shape = tuple(shape)
    return whole(data)
