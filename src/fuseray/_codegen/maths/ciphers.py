"""The counter-based generators of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..ir import U32, U64, DType, Value


def philox4x32(key: Sequence[Value], counter: Sequence[Value]) -> list[Value]:
    """Run the ten rounds of Philox on two words of key and four of counter."""
    (k0, k1), (a, b, c, d) = key, counter
    for _ in range(10):
        left, right = a.to(U64) * 0xD2511F53, c.to(U64) * 0xCD9E8D57
        a, b, c, d = (
            (right >> 32).to(U32) ^ b ^ k0,
            right.to(U32),
            (left >> 32).to(U32) ^ d ^ k1,
            left.to(U32),
        )
        k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
    return [a, b, c, d]


def threefry2x32(key: Sequence[Value], counter: Sequence[Value]) -> list[Value]:
    """Run twenty rounds of Threefry on two words of key and two of counter."""
    keys = (*key, key[0] ^ key[1] ^ 0x1BD11BDA)
    a, b = counter[0] + keys[0], counter[1] + keys[1]
    for injection in range(1, 6):
        for turn in (13, 15, 26, 6) if injection % 2 else (17, 29, 16, 24):
            a += b
            b = ((b << turn) | (b >> (32 - turn))) ^ a
        a, b = a + keys[injection % 3], b + (keys[(injection + 1) % 3] + injection)
    return [a, b]


class Cipher(NamedTuple):
    rounds: Callable[[Sequence[Value], Sequence[Value]], list[Value]]
    block_bytes: int

    def words(self, key: Value, counter: Value, dtype: DType) -> list[Value]:
        """Return the block for a uint64 key and counter, as little-endian uint32 or uint64."""
        zero = key.builder.constant(0, U32)
        keys, counters = ([each.to(U32), (each >> 32).to(U32)] for each in (key, counter))
        block = self.rounds(keys, [*counters, zero, zero][: self.block_bytes // 4])
        if dtype == U32:
            return block
        return [
            low.to(U64) | (high.to(U64) << 32)
            for low, high in zip(block[::2], block[1::2], strict=True)
        ]


PHILOX = Cipher(philox4x32, 16)
THREEFRY = Cipher(threefry2x32, 8)
