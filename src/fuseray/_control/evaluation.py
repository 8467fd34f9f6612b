"""Start pending work, or look at it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, overload

from numpy.typing import ArrayLike

from .._array import Array, cells
from .._execute.cuts import automatic
from .._numpy.products.tensors import matrix_trace
from .._runtime import tracing


def arrays_in(name: str, given: Iterable[Any]) -> list[Array]:
    found = []
    for each in given:
        if type(each) is Array:
            found.append(each)
        elif isinstance(each, (list, tuple)):
            found += arrays_in(name, each)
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

    With no arguments, the block gets the counts `launches`, `compiles`, `waits`, `host_fallbacks`,
    `regions` and `replays`.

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
            cells.compute_now(arrays_in("eval", arrays))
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
