"""Let a generator stand where SciPy or scikit-learn expect one of NumPy's."""

from __future__ import annotations

import copyreg
from typing import Any, ClassVar

import numpy as np
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import DTypeLike, NDArray


class LikeNumPys:
    """Libraries either ask `isinstance` and then call the methods, or call `default_rng`.

    For the first, `__class__` is NumPy's. The second takes any seed sequence, and so makes a
    generator of NumPy's that is seeded by the next draws of this one.
    """

    _numpys: ClassVar[type]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._numpys

    def __reduce__(self) -> tuple[Any, ...]:
        # Left to itself, `pickle` would go by `__class__`.
        return copyreg._reconstructor, (type(self), object, None), vars(self)  # type: ignore[attr-defined]

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
        """Return `n_words` random words of `dtype`, with which NumPy seeds a bit generator."""
        drawn = self.bytes(n_words * np.dtype(dtype).itemsize)  # type: ignore[attr-defined]
        return np.frombuffer(drawn, dtype).copy()


ISeedSequence.register(LikeNumPys)
