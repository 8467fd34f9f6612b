"""Random numbers, with the interface of `numpy.random`. The default stream is Philox's.

Examples
--------
>>> rng = fr.random.default_rng(1)
>>> x, y = rng.random(1_000_000), rng.random(1_000_000)
>>> round(4 * float((x * x + y * y < 1).mean()), 1)
3.1
"""

from collections.abc import Callable
from typing import Any

import numpy.random
from numpy.random import MT19937, PCG64, PCG64DXSM, SFC64, SeedSequence

from .._pickles import name_publicly as _name_publicly
from . import _global
from ._generator import Generator, default_rng
from ._global import (
    get_bit_generator,
    get_state,
    rand,
    randint,
    randn,
    seed,
    set_bit_generator,
    set_state,
)
from ._host import HostGenerator as HostGenerator
from ._host import RandomState
from ._streams import Philox, Threefry

random = random_sample = ranf = sample = _global.like(Generator.random)
standard_normal = _global.like(Generator.standard_normal)
uniform = _global.like(Generator.uniform)
normal = _global.like(Generator.normal)
choice = _global.like(Generator.choice)
permutation = _global.like(Generator.permutation)
shuffle = _global.like(Generator.shuffle)

__all__ = [
    "MT19937", "PCG64", "PCG64DXSM", "SFC64", "Generator", "Philox", "RandomState", "SeedSequence",
    "Threefry", "choice", "default_rng", "get_bit_generator", "get_state", "normal", "permutation",
    "rand", "randint", "randn", "random", "random_sample", "ranf", "sample", "seed",
    "set_bit_generator", "set_state", "shuffle", "standard_normal", "uniform",
]  # fmt: skip

_name_publicly(__name__, Generator, HostGenerator, Philox, RandomState, Threefry)


def __getattr__(name: str) -> Callable[..., Any]:
    """Offer the other distributions, such as `poisson`, as NumPy does."""
    if name.startswith("_") or not (
        hasattr(numpy.random, name) and hasattr(numpy.random.Generator, name)
    ):
        raise AttributeError(f"module 'fuseray.random' has no attribute {name!r}")
    return _global.by_name(name)
