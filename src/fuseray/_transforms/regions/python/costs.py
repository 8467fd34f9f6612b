"""About how many nanoseconds Python and NumPy spend on what a compiled region does at once.

The figures are NumPy 2.4's for small arrays, rounded down. Work that machine code would hand to
NumPy too, such as a sort or a large product, is left out.
"""

from __future__ import annotations

PYTHON_STEP, NUMPY_STEP, ARRAY_STEP = 30, 70, 500
"""For an operation on Python's numbers, on NumPy's scalars, and on arrays."""


def _table(rows: dict[int, str]) -> dict[str, int]:
    return {name: cost for cost, names in rows.items() for name in names.split()}


CALLS = _table({
    1000: """sum prod min max amin amax any all clip norm append vstack hstack stack column_stack
        diff outer einsum tile repeat cumsum cumprod trace delete insert flatnonzero""",
    3000: "mean roll linspace solve inv det polyval block",
    9000: """var std average gradient pad meshgrid median kron cross isclose allclose cov corrcoef
        percentile quantile histogram""",
})  # fmt: skip
"""For a function or method of NumPy's, on top of an operation on arrays. These have much Python."""

DRAWS = _table({
    400: """random rand randn random_sample standard_normal normal uniform exponential poisson gamma
        beta lognormal laplace""",
    1500: "randint integers",
    7000: "choice",
})  # fmt: skip

ELEMENTS = _table({4: "exp log log1p expm1 sin cos tan tanh arctan arctan2 hypot power"})
"""For each element, where that is more than one."""
