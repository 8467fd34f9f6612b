"""Random numbers, with the interface of `numpy.random`. The default stream is Philox's.

Examples
--------
>>> rng = fr.random.default_rng(1)
>>> x, y = rng.random(1_000_000), rng.random(1_000_000)
>>> round(4 * float((x * x + y * y < 1).mean()), 1)
3.1
"""

import typing as _typing

from numpy import random as _numpys
from numpy.random import MT19937, PCG64, PCG64DXSM, SFC64, SeedSequence

from .._docstrings import link_all as _link_all
from .._docstrings import link_methods as _link_methods
from .._numpy_names import numpys_own as _numpys_own
from .._pickles import name_publicly as _name_publicly
from . import _global
from ._generator import Generator, default_rng
from ._global import (
    get_bit_generator,
    get_state,
    rand,
    randint,
    randn,
    random_integers,
    seed,
    set_bit_generator,
    set_state,
)
from ._host import HostGenerator, RandomState
from ._streams import Philox, Threefry

random = random_sample = ranf = sample = _global.like(Generator.random)
standard_normal = _global.like(Generator.standard_normal)
uniform = _global.like(Generator.uniform)
normal = _global.like(Generator.normal)
choice = _global.like(Generator.choice)
permutation = _global.like(Generator.permutation)
shuffle = _global.like(Generator.shuffle)

__all__ = [
    "MT19937",
    "PCG64",
    "PCG64DXSM",
    "SFC64",
    "Generator",
    "HostGenerator",
    "Philox",
    "RandomState",
    "SeedSequence",
    "Threefry",
    "choice",
    "default_rng",
    "get_bit_generator",
    "get_state",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "random",
    "random_integers",
    "random_sample",
    "ranf",
    "sample",
    "seed",
    "set_bit_generator",
    "set_state",
    "shuffle",
    "standard_normal",
    "uniform",
]  # fmt: skip

_link_methods(Generator, "numpy.random.Generator")
_link_all(globals(), __all__, _numpys)
_name_publicly(__name__, Generator, HostGenerator, Philox, RandomState, Threefry)


def __getattr__(name: str) -> _typing.Any:
    """Offer the other distributions, such as `poisson`, as NumPy does."""
    is_method = hasattr(_numpys, name) and callable(getattr(_numpys.Generator, name, None))
    if name.startswith("_") or not is_method:
        return _numpys_own(__name__, name)
    return _global.by_name(name)
