"""The `fuseray` command."""

from __future__ import annotations

import argparse
import platform
import sys
from collections.abc import Sequence

import numpy as np

from . import cache
from ._devices.base import UnavailableError
from ._devices.registry import BACK_ENDS, device_names, get_device
from ._version import __version__


def _describe(name: str) -> list[str]:
    try:
        facts = get_device(name).describe()
    except UnavailableError as error:
        return [str(error)]
    return [name, *(f"  {label:<20}{text}" for label, text in facts.items())]


def _cache_line() -> str:
    held = cache.info()
    used = f"{held.bytes / 2**20:.1f} of {held.limit_bytes >> 20} MiB"
    return f"kernel cache: {held.entries} kernels, {used}, in {held.directory}"


def info() -> None:
    """Print the devices, versions and compile targets, and why a back end is unavailable."""
    print(f"fuseray {__version__}, NumPy {np.__version__}, Python {platform.python_version()}")
    for back_end in BACK_ENDS:
        try:
            lines = [line for name in device_names(back_end) for line in _describe(name)]
        except UnavailableError as error:
            lines = [f"{back_end} is unavailable: {error}"]
        print("", *lines, sep="\n")
    print(f"\ndefault device: {get_device()}\n{_cache_line()}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("fuseray", description="Inspect this installation of fuseray.")
    parser.add_argument("--version", action="version", version=f"fuseray {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show devices, versions, and why a back end is unavailable")
    caching = commands.add_parser("cache", help="show or empty the cache of compiled kernels")
    caching.add_argument("action", nargs="?", choices=("info", "clear"), default="info")
    chosen = parser.parse_args(arguments)
    try:
        if chosen.command == "info":
            info()
            return
        if chosen.action == "clear":
            cache.clear()
        print(_cache_line())
    except (OSError, UnavailableError, ValueError) as error:
        sys.exit(f"fuseray: {error}")
