"""Describe the installation."""

from __future__ import annotations

import sys

import numpy as np

from .._version import __version__
from . import kernel_cache
from .base import UnavailableError
from .registry import BACK_ENDS, device_names, get_device


def _describe(name: str) -> list[str]:
    try:
        facts = get_device(name).describe()
    except UnavailableError as error:
        return [str(error)]
    return [name, *(f"  {label:<20}{text}" for label, text in facts.items())]


def cache_line() -> str:
    held = kernel_cache.info()
    used = f"{held.bytes / 2**20:.1f} of {held.limit_bytes >> 20} MiB"
    if not held.is_trusted:
        return f"kernel cache: {held.directory} is not used, because other users can write to it"
    return f"kernel cache: {held.entries} kernels, {used}, in {held.directory}"


def info() -> None:
    """Print the devices, versions and compile targets, and why a back end is unavailable."""
    print(f"fuseray {__version__}, NumPy {np.__version__}, Python {sys.version.split()[0]}")
    for back_end in BACK_ENDS:
        try:
            lines = [line for name in device_names(back_end) for line in _describe(name)]
        except UnavailableError as error:
            lines = [f"{back_end} is unavailable: {error}"]
        print("", *lines, sep="\n")
    print(f"\ndefault device: {get_device()}\n{cache_line()}")
