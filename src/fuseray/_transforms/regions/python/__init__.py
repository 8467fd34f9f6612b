"""The Python side of a region. Nothing here imports NumPy, so a program starts quickly."""
