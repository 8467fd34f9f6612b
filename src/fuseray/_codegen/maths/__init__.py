"""NumPy's element-wise functions in the IR, written once for every device."""
