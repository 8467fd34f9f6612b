"""Start pending work, or look at it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, overload

from numpy.typing import ArrayLike

from .._array import Array, cells
from .._execute.cuts import automatic
from .._numpy.products.tensors import matrix_trace
from .._runtime import tracing

if TYPE_CHECKING:
    from .._execute.explain import Explanation


def _arrays(name: str, given: Iterable[Any]) -> list[Array]:
    found = []
    for each in given:
        if type(each) is Array:
            found.append(each)
        elif isinstance(each, (list, tuple)):
            found += _arrays(name, each)
        else:
            raise TypeError(
                f"{name} takes fuseray arrays, or lists of them, not {type(each).__name__}"
            )
    return found


@overload
def trace() -> AbstractContextManager[tracing.Trace]: ...
@overload
def trace(a: ArrayLike, *args: Any, **options: Any) -> Array: ...
def trace(*args: Any, **options: Any) -> Any:
    """Count the work that all threads start inside a `with` block, or add up a diagonal.

    Examples
    --------
    >>> x = fr.ones(100_000)
    >>> with fr.trace() as t:
    ...     fr.eval(fr.sqrt(x) * 2 + 1)
    >>> t.launches
    1
    >>> int(fr.trace([[1, 2], [3, 4]]))
    5
    """
    return matrix_trace(*args, **options) if args or options else tracing.trace()


def eval(*arrays: Array | Sequence[Any]) -> None:
    """Start computing the `arrays`, together, so that they can share kernels.

    Results never depend on this. It is for timing: follow it with `synchronize()`.
    """
    for each in arrays:
        if type(each) is not Array or each._host is None:
            cells.compute_now(_arrays("eval", arrays))
            return


class auto_eval:  # noqa: N801
    """Choose whether this thread's graphs are cut when they grow deep or keep much memory alive.

    The choice holds from the call on, or to the end of a `with` block. Unless `enabled`, work
    runs only where a value is needed, so a long loop has to call `eval`.
    """

    def __init__(self, enabled: bool) -> None:
        self._before, automatic.enabled = automatic.enabled, bool(enabled)

    def __enter__(self) -> None:
        return

    def __exit__(self, *_: object) -> None:
        automatic.enabled = self._before


def explain(*arrays: Array | Sequence[Any]) -> Explanation:
    """Return the kernels that `eval` would run, their source, and why each value is stored.

    Parameters
    ----------
    *arrays : Array, or lists of them
        Nothing is compiled or run, so they stay pending.

    Returns
    -------
    Explanation
        It prints as a report. Its `graph` has the pending nodes as text. Each of its `kernels` has
        `operations`, `loops`, `stores`, and the kernel at three stages: `steps`, `ir` and `source`.

    Examples
    --------
    >>> x = fr.ones(100_000)
    >>> [kernel.operations for kernel in fr.explain(fr.exp(x).sum()).kernels]
    ['fill, exp, reduce']
    """
    from .._execute.explain import explain as explain_nodes

    return explain_nodes(cells.pending_nodes(_arrays("explain", arrays)))
