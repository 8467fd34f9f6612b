"""The names of the kernel language. See `fuseray.kernel`."""

from ._kernel.vocabulary import (
    Const,
    In,
    InOut,
    Out,
    atomic_add,
    atomic_and,
    atomic_compare_exchange,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xor,
    bitcast,
    fma,
    group_rank,
    group_reduce,
    group_scan,
    groups,
    local,
    parallel,
    popcount,
    private,
    shared,
    shared_zeros,
)

__all__ = [
    "Const", "In", "InOut", "Out", "atomic_add", "atomic_and", "atomic_compare_exchange",
    "atomic_exchange", "atomic_max", "atomic_min", "atomic_or", "atomic_xor", "bitcast", "fma",
    "group_rank", "group_reduce", "group_scan", "groups", "local", "parallel", "popcount",
    "private", "shared", "shared_zeros",
]  # fmt: skip
