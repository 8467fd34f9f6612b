"""`custom_vjp`: a function with a derivative rule of the user's."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from ..._array import Array, cells, primitives
from ..._array.creation import asarray, full
from ..._array.primitives import Backward, Gradients, Primitive
from .trees import form_of, leaves_like, leaves_of, with_leaves


def _split(tree: Any) -> tuple[list[Array], Callable[[Sequence[Array]], Any]]:
    """Return the arrays in a tree, and a function that puts others in their places."""
    leaves, form = leaves_of(tree), form_of(tree)
    arrays = [each for each in leaves if type(each) is Array]
    rest = [None if type(each) is Array else each for each in leaves]
    are_scalars = [each._scalar for each in arrays]

    def joined(others: Sequence[Array]) -> Any:
        pairs = zip(others, are_scalars, strict=True)
        remaining = (x[()] if is_scalar else x for x, is_scalar in pairs)
        return with_leaves(form, [next(remaining) if each is None else each for each in rest])

    return arrays, joined


class custom_vjp:  # noqa: N801
    """Give a function its own derivative rule, which `grad` uses in place of its code.

    The function may call kernels, NumPy or any other library. It is called on read-only arrays,
    and all that it is to be differentiated by has to be among its arguments.

    Parameters
    ----------
    function : callable
        It returns arrays or numbers, perhaps in nested tuples, lists and dictionaries.
    nondiff_argnums : sequence of ints
        The arguments that are settings. The backward function gets them first.

    Examples
    --------
    >>> @fr.custom_vjp
    ... def softplus(x):
    ...     return fr.log1p(fr.exp(x))
    >>> softplus.defvjp(lambda x: (softplus(x), x), lambda x, g: (g / (1 + fr.exp(-x)),))
    >>> float(fr.grad(softplus)(1000.0))
    1.0
    """

    def __init__(self, function: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        if not callable(function):
            raise TypeError(f"custom_vjp takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._settings = function, sorted(nondiff_argnums)
        self._name = getattr(function, "__name__", "the function")
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Attach the rule.

        Parameters
        ----------
        fwd : callable
            It takes the function's arguments, and returns a pair: the function's result, and
            whatever `bwd` needs.
        bwd : callable
            It takes the latter and the result's gradient. It returns a tuple with the gradient
            for each argument, in which None stands for zero.
        """
        self._rules = fwd, bwd

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not primitives.is_recorded(*leaves_of((args, options))):
            return self._function(*args, **options)
        if self._rules is None:
            raise TypeError(f"grad: {self._name} has no rule yet; call its defvjp first")
        if options or inspect.isfunction(self._function):
            bound = inspect.signature(self._function).bind(*args, **options)
            bound.apply_defaults()
            if bound.kwargs:
                raise TypeError(f"grad: {self._name} has a rule, so its arguments need positions")
            args = bound.args
        call = _Call(self._name, *self._rules, args, self._settings)
        primitive = Primitive(call.forward, call.backward, is_users=True)
        results = primitives.apply(primitive, _split(args)[0])
        return call.with_results(results[: call.count])


class _Call:
    """One call, whose results are the function's and then the arrays that are kept for the rule."""

    def __init__(
        self,
        name: str,
        fwd: Callable[..., Any],
        bwd: Callable[..., Any],
        args: tuple[Any, ...],
        settings: list[int],
    ) -> None:
        self.name, self.fwd, self.bwd, self.settings = name, fwd, bwd, settings
        arrays, self.with_arguments = _split(args)
        self.device = cells.common_device(arrays)

    def _as_array(self, value: Any) -> Array:
        if type(value) is Array:
            return value
        return asarray(value, device=self.device)[() if np.isscalar(value) else ...]

    def forward(self, *arrays: Array) -> list[Array]:
        pair = self.fwd(*self.with_arguments(arrays))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"the forward rule of {self.name} must return (result, residuals)")
        returned = with_leaves(pair[0], map(self._as_array, leaves_of(pair[0])))
        results, self.with_results = _split(returned)
        # A NumPy array may share the memory of an operand, which is written to later.
        kept = [x.copy() if isinstance(x, np.ndarray) else x for x in leaves_of(pair[1])]
        residuals, self.with_residuals = _split(with_leaves(pair[1], kept))
        self.count = len(results)
        return results + residuals

    def backward(self, call: Backward, arrays: Sequence[Array]) -> Gradients:
        gradients = [
            full(x.shape, 0, x.dtype, device=x.device) if g is None else g
            for g, x in zip(call.gradients[: self.count], call.results, strict=False)
        ]
        args = self.with_arguments(arrays)
        residuals = self.with_residuals([each.copy() for each in call.results[self.count :]])
        settings = [args[at] for at in self.settings]
        pulled = self.bwd(*settings, residuals, self.with_results(gradients))
        count = len(args) - len(settings)
        if not isinstance(pulled, tuple | list) or len(pulled) != count:
            raise TypeError(f"the backward rule of {self.name} must return {count} gradients")
        remaining = iter(pulled)
        full_row = [None if at in self.settings else next(remaining) for at in range(len(args))]
        what = f"like its argument, a gradient from the rule of {self.name}"
        pairs = zip(leaves_of(args), leaves_like(what, args, full_row), strict=True)
        return [self._checked(g, x) for x, g in pairs if type(x) is Array]

    def _checked(self, given: Any, operand: Array) -> Array | None:
        if given is None:
            return None
        gradient = self._as_array(given)
        if gradient.shape != operand.shape:
            raise ValueError(
                f"the backward rule of {self.name} returns shape {gradient.shape} for an argument "
                f"of shape {operand.shape}"
            )
        return gradient.copy()
