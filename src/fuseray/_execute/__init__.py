"""Evaluation: the plan cache, automatic cuts, and small work by NumPy."""
