"""The `fuseray` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from . import cache
from ._runtime.base import UnavailableError
from ._runtime.report import cache_line, info
from ._version import __version__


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
        print(cache_line())
    except (OSError, UnavailableError, ValueError) as error:
        sys.exit(f"fuseray: {error}")
