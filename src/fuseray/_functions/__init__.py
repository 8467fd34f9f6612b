"""Functions with NumPy's names, written as array code."""
