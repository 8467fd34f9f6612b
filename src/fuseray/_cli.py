"""The `fuseray` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

from ._version import __version__

_RUN_USAGE = "fuseray run [--profile] [--device D] [--include NAME] (FILE | -m MODULE) [ARGS]"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("fuseray", description="Run NumPy programs as machine code.")
    parser.add_argument("--version", action="version", version=f"fuseray {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run", usage=_RUN_USAGE, help="run a program as python does, with its loops compiled"
    )
    run.add_argument("--profile", action="store_true", help="print time and outcome by line")
    run.add_argument("--device", metavar="D", help="the GPU for large work, or cpu for none")
    run.add_argument(
        "--include", metavar="NAME", action="append", default=[], help="compile this package too"
    )
    run.add_argument("-m", dest="is_module", action="store_true", help="run a module by its name")
    run.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
    commands.add_parser("info", help="show devices, versions, and why a back end is unavailable")
    caching = commands.add_parser("cache", help="show or empty the cache of compiled kernels")
    caching.add_argument("action", nargs="?", choices=("info", "clear"), default="info")
    return parser


def _run(chosen: argparse.Namespace) -> None:
    from ._transforms.regions.programs import run
    from ._transforms.regions.sites import Policy

    target, *arguments = chosen.program
    policy = Policy()
    if not chosen.profile:
        run(target, arguments, chosen.is_module, chosen.include, policy)
        return
    from ._transforms.regions.profiles import Profile

    profile, process = Profile(), os.getpid()
    try:
        with profile:
            run(target, arguments, chosen.is_module, chosen.include, policy)
    finally:
        if os.getpid() == process:
            print(profile, file=sys.stderr)


def _inspect(chosen: argparse.Namespace) -> None:
    """Do what needs the devices, which take a while to import."""
    from . import cache
    from ._runtime.base import UnavailableError
    from ._runtime.registry import set_default_device
    from ._runtime.report import cache_line, info

    try:
        if chosen.command == "run":
            set_default_device(chosen.device)
        elif chosen.command == "info":
            info()
        else:
            if chosen.action == "clear":
                cache.clear()
            print(cache_line())
    except (OSError, UnavailableError, ValueError) as error:
        sys.exit(f"fuseray: {error}")


def _with_module_apart(arguments: Sequence[str]) -> list[str]:
    """Python takes `-mpdb` for `-m pdb`."""
    for at, word in enumerate(arguments[1:], 1):
        if word.startswith("-m") and word != "-m":
            return [*arguments[:at], "-m", word[2:], *arguments[at + 1 :]]
        if not word.startswith("--") and arguments[at - 1] not in ("--device", "--include"):
            break
    return list(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    chosen = parser.parse_args(_with_module_apart(sys.argv[1:] if arguments is None else arguments))
    if chosen.command == "run" and not chosen.program:
        parser.exit(2, f"usage: {_RUN_USAGE}\nfuseray run: name a file, or a module after -m\n")
    if chosen.command != "run" or chosen.device:
        _inspect(chosen)
    if chosen.command == "run":
        _run(chosen)
