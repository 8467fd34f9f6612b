"""Devices allocate, copy, compile and launch. Nothing here knows about arrays."""
