"""The assertions of `numpy.testing`, for arrays on any device."""

from functools import partial as _partial

from numpy import testing as _numpys

from ._array.interop.dispatch import on_copies as _on_copies
from ._docstrings import link_all as _link_all
from ._numpy_names import numpys_own as _numpys_own

__all__ = [
    "assert_allclose",
    "assert_almost_equal",
    "assert_approx_equal",
    "assert_array_almost_equal",
    "assert_array_almost_equal_nulp",
    "assert_array_equal",
    "assert_array_less",
    "assert_array_max_ulp",
    "assert_equal",
    "assert_raises",
]  # fmt: skip
__getattr__ = _partial(_numpys_own, __name__)

assert_allclose = _on_copies(_numpys.assert_allclose)
assert_almost_equal = _on_copies(_numpys.assert_almost_equal)
assert_approx_equal = _on_copies(_numpys.assert_approx_equal)
assert_array_almost_equal = _on_copies(_numpys.assert_array_almost_equal)
assert_array_almost_equal_nulp = _on_copies(_numpys.assert_array_almost_equal_nulp)
assert_array_equal = _on_copies(_numpys.assert_array_equal)
assert_array_less = _on_copies(_numpys.assert_array_less)
assert_array_max_ulp = _on_copies(_numpys.assert_array_max_ulp)
assert_equal = _on_copies(_numpys.assert_equal)
assert_raises = _numpys.assert_raises

_link_all(globals(), __all__, "numpy.testing")
