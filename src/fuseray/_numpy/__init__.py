"""Functions with the names and meanings of NumPy, by topic."""
