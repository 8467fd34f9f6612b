"""Derivatives in reverse mode. `grad.py` is the way in, and says how the parts fit together."""
