"""The derivative rules of the factorisations and solvers.

They are written with adjoints, as is usual (Giles, "Collected matrix derivative results", 2008).
`grad` transposes without conjugating, so `pull_back` conjugates on the way in and on the way out.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from .._array import Array
from .._array.batching import in_all_items
from .._array.operators import select
from .._array.primitives import Backward, Gradients, NoRuleError
from .._array.views import broadcast_to
from .._numpy.creation import eye, tril, triu

Compute = Callable[..., Any]


class _Call(NamedTuple):
    compute: Compute
    gradients: list[Any]
    results: Any


def pull_back(compute: Compute, call: Backward, name: str, *arrays: Array, **options: Any) -> Any:
    if name not in _RULES:
        raise NoRuleError(f"for {name}")
    gradients = [g if g is None else _conjugate(g) for g in call.gradients]
    pulled = _RULES[name](_Call(compute, gradients, call.results), *arrays, **options)
    return [g if g is None else _conjugate(g) for g in pulled]


def _conjugate(a: Array) -> Array:
    return a.conj() if a.dtype.kind == "c" else a


def _adjoint(a: Array) -> Array:
    return _conjugate(a).mT


def _is_diagonal(a: Array) -> Array:
    return eye(a.shape[-1], dtype=bool, device=a.device)


def _of_lower_triangle(g: Array) -> Array:
    """Turn the gradient of a Hermitian matrix into that of the triangle that was read of it."""
    return tril(g + _adjoint(g), -1) + select(_is_diagonal(g), g.real, 0)


def _over_gaps(mixing: Array, values: Array) -> Array:
    """Divide by the values' differences. Equal ones do no harm if their vectors are unused."""
    gaps = values[..., None, :] - values[..., None]
    is_idle = _is_diagonal(gaps) | ((mixing == 0) & (gaps == 0))
    return select(is_idle, 0, mixing / select(is_idle, 1, gaps))


def _require_no_phase(name: str, turning: Array, mixing: Array) -> None:
    """A complex vector is fixed only up to a factor of size one."""
    if mixing.dtype.kind == "c":
        limit = np.finfo(mixing.dtype).eps ** 0.5 * abs(mixing).max((-2, -1))[..., None]
        if in_all_items(abs(turning.diagonal(0, -2, -1).imag) > limit).any():
            raise NoRuleError(f"for a result that depends on the phases of the vectors of {name}")


def _solve(call: _Call, a: Array, b: Array, *factors: Array, trans: int = 0) -> Gradients:
    """With `trans`, the system was that of the adjoint."""
    for_b = call.compute("solve_with_factors", a, call.gradients[0], *factors, trans=2 - trans)
    left, right = (call.results[0], for_b) if trans else (for_b, call.results[0])
    return -left @ _adjoint(right), for_b, None, None


def _solve_triangular(
    call: _Call, a: Array, b: Array, trans: int, lower: bool, unit_diagonal: bool
) -> Gradients:
    matrix, turn = _conjugate(a) if trans == 1 else a, 0 if trans else 2
    options = {"trans": turn, "lower": lower, "unit_diagonal": unit_diagonal}
    for_b = call.compute("solve_triangular", matrix, call.gradients[0], **options)
    whole = -for_b @ _adjoint(call.results[0])
    whole = whole.mT if trans == 1 else _adjoint(whole) if trans else whole
    return tril(whole, -unit_diagonal) if lower else triu(whole, +unit_diagonal), for_b


def _inv(call: _Call, a: Array) -> Gradients:
    inverse = _adjoint(call.results[0])
    return (-inverse @ call.gradients[0] @ inverse,)


def _det(call: _Call, a: Array) -> Gradients:
    try:
        adjugate = call.results[0][..., None, None] * call.compute("inv", a)
    except LinAlgError:
        u, values, vh = call.compute("svd", a, full_matrices=False, compute_uv=True)
        others = select(_is_diagonal(a), 1, values[..., None, :]).prod(-1)
        signs = call.compute("det", u) * call.compute("det", vh)
        adjugate = signs[..., None, None] * _adjoint(u * others[..., None, :] @ vh)
    return (call.gradients[0][..., None, None] * _adjoint(adjugate),)


def _slogdet(call: _Call, a: Array, *factors: Array) -> Gradients:
    of_sign, factor = call.gradients
    if of_sign is not None:
        turn = (of_sign * _conjugate(call.results[0])).imag
        turn = turn * 1j if a.dtype.kind == "c" else turn
        factor = turn if factor is None else factor + turn
    identity = broadcast_to(_is_diagonal(a).astype(a.dtype), a.shape)
    inverse = call.compute("solve_with_factors", a, identity, *factors)
    return factor[..., None, None] * _adjoint(inverse), None, None


def _cholesky(call: _Call, a: Array, upper: bool) -> Gradients:
    factor, g = (_adjoint(x) if upper else x for x in (call.results[0], call.gradients[0]))
    inner = tril(_adjoint(factor) @ tril(g))
    inner = select(_is_diagonal(inner), inner / 2, inner)
    for _ in range(2):
        options = {"trans": 2, "lower": True, "unit_diagonal": False}
        inner = _adjoint(call.compute("solve_triangular", factor, inner, **options))
    found = _of_lower_triangle(inner)
    return (_adjoint(found) if upper else found,)


def _eigh(call: _Call, a: Array, UPLO: str) -> Gradients:
    (values, vectors), (of_values, of_vectors) = call.results, call.gradients
    left: Any = 0 if of_values is None else vectors * of_values[..., None, :]
    if of_vectors is not None:
        mixing = _adjoint(vectors) @ of_vectors
        _require_no_phase("eigh", mixing, mixing)
        left = left + vectors @ _over_gaps((mixing - _adjoint(mixing)) / 2, values)
    found = _of_lower_triangle(left @ _adjoint(vectors))
    return (found if UPLO == "L" else _adjoint(found),)


def _eigvalsh(call: _Call, a: Array, UPLO: str) -> Gradients:
    results = call.compute("eigh", a, UPLO=UPLO)
    return _eigh(_Call(call.compute, [*call.gradients, None], results), a, UPLO)


def _eigvals(call: _Call, a: Array) -> Gradients:
    values, vectors = call.compute("eig", a)
    # The two routines need not find the values in one order.
    places = abs(call.results[0][..., None] - values[..., None, :]).argmin(-1)
    is_same = places[..., None] == places[..., None, :]
    if in_all_items(is_same & ~_is_diagonal(a)).any():
        raise NoRuleError("for repeated values of eigvals")
    chosen = places[..., None] == _is_diagonal(a).argmax(-1)
    g = select(chosen, call.gradients[0][..., None], 0).sum(-2)
    return _eig(_Call(call.compute, [g, None], (values, vectors)), a)


def _eig(call: _Call, a: Array) -> Gradients:
    if call.gradients[1] is not None:
        raise NoRuleError("for the vectors of eig")
    turned = _adjoint(call.results[1])
    scaled = (call.gradients[0][..., None] * turned).astype(turned.dtype)
    return (call.compute("solve", turned, scaled),)


def _first_columns(name: str, g: Array | None, count: int) -> Array | None:
    """The columns that complete a basis are not fixed by the matrix."""
    if g is not None and g.shape[-1] > count and in_all_items(g[..., count:] != 0).any():
        raise NoRuleError(f"for the vectors with which {name} completes a basis")
    return g if g is None else g[..., :count]


def _svd(call: _Call, a: Array, full_matrices: bool, compute_uv: bool) -> Gradients:
    if not compute_uv:
        results = call.compute("svd", a, full_matrices=False, compute_uv=True)
        call = _Call(call.compute, [None, *call.gradients, None], results)
    (u, values, vh), (of_u, of_values, of_vh), rank = (
        call.results,
        call.gradients,
        min(a.shape[-2:]),
    )
    u, v, across = u[..., :rank], _adjoint(vh)[..., :rank], values[..., None, :]
    of_u = _first_columns("svd", of_u, rank)
    of_v = _first_columns("svd", of_vh if of_vh is None else _adjoint(of_vh), rank)
    found: Any = 0 if of_values is None else u * of_values[..., None, :] @ _adjoint(v)
    if of_u is None and of_v is None:
        return (found,)
    zeros = select(_is_diagonal(values), 0, across * 0).astype(a.dtype)
    left, right = (zeros if g is None else _adjoint(x) @ g for x, g in ((u, of_u), (v, of_v)))
    _require_no_phase("svd", left + right, (abs(left) + abs(right)).astype(a.dtype))
    turns = (left - _adjoint(left)) * across + values[..., None] * (right - _adjoint(right))
    inner = _over_gaps(turns, values * values)
    if a.dtype.kind == "c":
        inner = inner + select(_is_diagonal(inner), _over(left.imag * 1j, across), 0)
    found = found + u @ inner @ _adjoint(v)
    if of_u is not None and a.shape[-2] > rank:
        found = found + _over(of_u - u @ left, across) @ _adjoint(v)
    if of_v is not None and a.shape[-1] > rank:
        found = found + u @ _adjoint(_over(of_v - v @ right, across))
    return (found,)


def _over(a: Array, b: Array) -> Array:
    return a / select((a == 0) & (b == 0), 1, b)


def _qr(call: _Call, a: Array, mode: str) -> Gradients:
    rows, columns = a.shape[-2:]
    if mode == "raw" or rows < columns:
        raise NoRuleError("for qr of a wide matrix, or in the mode 'raw'")
    if mode == "r":
        call = _Call(call.compute, [None, *call.gradients], call.compute("qr", a, mode="reduced"))
    (q, r), (of_q, of_r) = call.results, call.gradients
    q, r, of_q = q[..., :columns], r[..., :columns, :], _first_columns("qr", of_q, columns)
    mixing: Any = 0 if of_r is None else triu(of_r[..., :columns, :]) @ _adjoint(r)
    mixing = triu(mixing if of_q is None else mixing - _adjoint(q) @ of_q)
    whole = q @ select(_is_diagonal(r), mixing.real, mixing + _adjoint(mixing))
    whole = _adjoint(whole if of_q is None else whole + of_q)
    options = {"trans": 0, "lower": False, "unit_diagonal": False}
    return (_adjoint(call.compute("solve_triangular", r, whole, **options)),)


_RULES: dict[str, Callable[..., Gradients]] = {
    "solve_with_factors": _solve, "solve_triangular": _solve_triangular, "inv": _inv, "det": _det,
    "slogdet_with_factors": _slogdet, "cholesky": _cholesky, "eigh": _eigh, "eigvalsh": _eigvalsh,
    "eig": _eig, "eigvals": _eigvals, "svd": _svd, "qr": _qr,
}  # fmt: skip
