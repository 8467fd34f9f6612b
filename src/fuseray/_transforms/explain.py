"""`explain`: what would be compiled for pending arrays, and what is for a function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

from .._array import Array, cells
from .._control.evaluation import arrays_in
from .regions.jit import profile_of
from .regions.profiles import Profile

if TYPE_CHECKING:
    from .._execute.explain import Explanation


@overload
def explain(*arrays: Array | Sequence[Any]) -> Explanation: ...
@overload
def explain(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Profile: ...
def explain(*arrays: object, **keywords: object) -> Explanation | Profile:
    """Return the kernels that `eval` would run, their source, and why each value is stored.

    `explain(f, *args)` instead calls a function under `jit`, on copies of the arguments. It returns
    the table of `fuseray run --profile`: each line's time, and whether it was compiled or why not.

    Parameters
    ----------
    *arrays : Array, or lists of them
        Nothing is compiled or run, so they stay pending. Or a function and its arguments.
    **keywords
        For a function, its keyword arguments.

    Returns
    -------
    Explanation
        It prints as a report. Its `graph` has the pending nodes as text. Each of its `kernels` has
        `operations`, `loops`, `stores`, and the kernel at three stages: `steps`, `ir` and `source`.
    Profile
        For a function. It prints as the table, and has its `rows`.

    Examples
    --------
    >>> x = fr.ones(100_000)
    >>> [kernel.operations for kernel in fr.explain(fr.exp(x).sum()).kernels]
    ['fill, exp, reduce']
    """
    if arrays and callable(function := arrays[0]):
        return profile_of(function, *arrays[1:], **keywords)
    if keywords:
        raise TypeError("explain takes keywords only for a function")
    from .._execute.explain import explain as explain_nodes

    return explain_nodes(cells.pending_nodes(arrays_in("explain", arrays)))
