"""Parallel algorithms, each written once as array code and kernels."""

# Nothing public is imported from this module, but it provides methods of the ufuncs.
from . import ufunc_methods as ufunc_methods
