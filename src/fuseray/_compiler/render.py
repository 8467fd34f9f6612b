"""Choose the renderer for a target."""

from __future__ import annotations

from typing import NamedTuple

from . import render_llvm
from .ir import Builder
from .render_cuda import CudaRenderer


class Program(NamedTuple):
    """A kernel's source, and the names of the integers that follow its fixed arguments."""

    source: str
    named_slots: tuple[str, ...]


def render(builder: Builder) -> Program:
    if builder.target.language == "cuda":
        source = CudaRenderer(builder).render()
    else:
        source = render_llvm.render(builder)
    return Program(source, tuple(builder.named_slots))
