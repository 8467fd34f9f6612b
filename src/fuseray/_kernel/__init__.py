"""The kernel language: Python syntax, typed as NumPy types it, and lowered to the IR."""
