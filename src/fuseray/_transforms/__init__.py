"""Transforms of functions, each of which records a graph and then rewrites it."""
