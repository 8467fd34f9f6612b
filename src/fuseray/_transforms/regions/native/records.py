"""All that tracing makes of a region. It is plain data, and is kept in the kernel cache."""

from __future__ import annotations

import functools
import os
import pickle
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ...._runtime import kernel_cache
from ..python.region import Place
from ..python.sources import state_of
from .inputs import Input

_MOST_RECORDS = 16
MOST_LOST_BY_ENTRIES = 1_000_000
"""In Python's operations. A loop that loses so many by having few turns is left to Python."""
NOT_ON_GPU = "it is not to run on the GPU"
"""The lesson of a kernel whose guard has failed, or of copies that have not repaid."""
NO_GUESSES = "no sign or overlap is to be guessed"


class Exit(NamedTuple):
    """A way out of machine code, or a statement that it has Python run.

    The code gives a tuple: the exit's number, the inputs, an exception or None, and then what
    each of `places` is handed. After a "return", the last is its value.
    """

    kind: Literal[
        "end", "return", "guard", "split", "poll", "statement", "after statement", "out of memory"
    ]
    stores: tuple[int, ...]
    """The inputs that are globals or attributes which the region has assigned."""
    places: tuple[Place, ...]
    """From the region's own function to the innermost inlined one."""
    lesson: Hashable = None
    """The guess that was wrong, if one was."""


class Reason(NamedTuple):
    line: int
    filename: str
    text: str


class Placement(NamedTuple):
    """How a GPU has a part in a region."""

    is_on_gpu: bool
    """Whether the region's arrays are there, and not on the CPU."""
    is_own: bool
    """Whether the program's arrays are fuseray's, and not NumPy's."""


class Kernel(NamedTuple):
    source: str
    pointers: int
    words: int
    """Of its arguments, with the pointers."""
    written: tuple[int, ...]


@dataclass
class Record:
    inputs: list[Input]
    code: bytes | None = None
    compiler: str = ""
    table: list[Any] = field(default_factory=list)
    """The objects that the code uses."""
    exits: list[Exit] = field(default_factory=list)
    is_parallel: bool = False
    stop: int | None = None
    """The first statement of a run that could not be compiled."""
    reason: Reason | None = None
    left: list[Reason] = field(default_factory=list)
    """The statements inside compiled code that Python runs."""
    time: float = 0
    """About how many nanoseconds it takes."""
    placement: Placement | None = None
    kernels: list[Kernel] = field(default_factory=list)
    written: frozenset[int] | None = None
    """The inputs that it may write to, if that is known."""


@functools.cache
def _versions() -> str:
    return (
        f"region {np.__version__} {state_of('_transforms', '_codegen', '_graph', '_runtime/cpu')}"
    )


def _whole(key: str) -> str:
    """Tracing refuses less under FUSERAY_JIT=always, and no run may depend on an earlier one."""
    return f"{_versions()} {os.environ.get('FUSERAY_JIT') == 'always'} {key}"


def stored(key: str) -> list[Record]:
    content = kernel_cache.stored(_whole(key))
    try:
        return [] if content is None else pickle.loads(content)
    except (ImportError, AttributeError):
        return []  # It names something that an upgrade has taken away.


def store(key: str, record: Record) -> None:
    records = [*stored(key), record][-_MOST_RECORDS:]
    kernel_cache.store(_whole(key), pickle.dumps(records))
