"""The assertions of `numpy.testing`, for arrays on any device."""

import numpy.testing

from ._array.interop.dispatch import on_copies

__all__ = [
    "assert_allclose", "assert_almost_equal", "assert_approx_equal", "assert_array_almost_equal",
    "assert_array_equal", "assert_array_less", "assert_array_max_ulp", "assert_equal",
    "assert_raises",
]  # fmt: skip

assert_allclose = on_copies(numpy.testing.assert_allclose)
assert_almost_equal = on_copies(numpy.testing.assert_almost_equal)
assert_approx_equal = on_copies(numpy.testing.assert_approx_equal)
assert_array_almost_equal = on_copies(numpy.testing.assert_array_almost_equal)
assert_array_equal = on_copies(numpy.testing.assert_array_equal)
assert_array_less = on_copies(numpy.testing.assert_array_less)
assert_array_max_ulp = on_copies(numpy.testing.assert_array_max_ulp)
assert_equal = on_copies(numpy.testing.assert_equal)
assert_raises = numpy.testing.assert_raises
