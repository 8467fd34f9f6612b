"""Choose the renderer for a target."""

from __future__ import annotations

from typing import NamedTuple

from ..ir import Builder
from ..verify import is_verifying, verify_ir
from . import llvm
from .cuda import CudaRenderer
from .opencl import OpenClRenderer


class Program(NamedTuple):
    source: str
    named_slots: tuple[str, ...]
    """The names of the integers that follow the fixed arguments."""
    argument_bytes: int


def render(builder: Builder) -> Program:
    if is_verifying():
        verify_ir(builder)
    language = builder.target.language
    if language == "llvm":
        source = llvm.render(builder)
    else:
        source = (CudaRenderer if language == "cuda" else OpenClRenderer)(builder).render()
    # OpenCL passes each buffer by itself, beside the slot that holds its offset.
    slots = (
        builder.fixed_slots + len(builder.named_slots) + builder.pointers * (language == "opencl")
    )
    return Program(source, tuple(builder.named_slots), 8 * slots)
