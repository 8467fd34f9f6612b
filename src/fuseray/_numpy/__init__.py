"""Functions with the names and meanings of NumPy, by topic."""

from . import ufunc_methods as ufunc_methods
