"""Nodes that compute their elements from nothing but constants."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._codegen.ir import I64, U64, DType
from ..._codegen.maths.ciphers import Cipher
from ..._runtime.base import Device
from ..constants import pack, unpack
from ..index_arithmetic import Sum
from ..node import KernelBody, Kind, Lowered, Node, make


@dataclass(eq=False)
class Fill(Kind):
    """One constant, repeated."""

    dtype: DType
    size: int

    def result(self, *operands: Node) -> tuple[DType, int]:
        return self.dtype, self.size

    def lower(self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        return kernel.constant(node, 0, self.dtype)

    def with_numpy(self, node: Node, *operands: NDArray[Any]) -> NDArray[Any]:
        return np.full(self.size, unpack(node.constants, 0, self.dtype))

    def format_operands(self, node: Node, names: list[str]) -> list[str]:
        return [str(unpack(node.constants, 0, self.dtype))]


def fill(value: Any, dtype: DType, size: int, device: Device) -> Node:
    return make(Fill(dtype, size), constants=pack(value, dtype), device=device)


@dataclass(eq=False)
class Range(Kind):
    """The int64 numbers `start + i * step`, with those two as its constants."""

    size: int

    def result(self, *operands: Node) -> tuple[DType, int]:
        return I64, self.size

    def lower(self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        start, step = (kernel.constant(node, slot, I64) for slot in (0, 1))
        return kernel.apply(_ramp, start, step, kernel.indices.as_data(index))

    def with_numpy(self, node: Node, *operands: NDArray[Any]) -> NDArray[Any]:
        return _ramp(*self.start_and_step(node), np.arange(self.size))

    def start_and_step(self, node: Node) -> tuple[Any, Any]:
        return unpack(node.constants, 0, I64), unpack(node.constants, 1, I64)


def _ramp(start: Any, step: Any, count: Any) -> Any:
    return start + step * count


def count_from(start: int, step: int, size: int, device: Device) -> Node:
    constants = pack(start % 2**64, U64) + pack(step % 2**64, U64)
    return make(Range(size), constants=constants, device=device)


@dataclass(eq=False)
class Random(Kind):
    """Words of a counter-based generator, with its key and first counter as its constants."""

    cipher: Cipher
    dtype: DType
    size: int

    has_numpy = False

    @property
    def cost(self) -> int:
        return 16

    def result(self, *operands: Node) -> tuple[DType, int]:
        return self.dtype, self.size

    def lower(self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        return kernel.random(node, index, self.cipher)


def random_words(kind: Random, key: int, counter: int, device: Device) -> Node:
    return make(kind, constants=pack(key, U64) + pack(counter, U64), device=device)
