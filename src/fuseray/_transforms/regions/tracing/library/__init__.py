"""NumPy's functions and methods that a region does in its own loops, by topic.

Importing a module puts its handlers into the table.
"""

from . import elementwise, fourier, histograms, joining, lookups, matrices, reducing  # noqa: F401
