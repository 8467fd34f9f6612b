"""`fuseray run`: start a program as `python` does, with regions in the program's own files."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Collection, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from .heap import keep_freed_memory
from .python import isolation
from .python.files import compile_file
from .python.resume import without_our_frames
from .python.sources import is_installed
from .sites import Policy

_COMPILER = frozenset(
    {"_api", "_transforms", "_graph", "_codegen", "_runtime", "_docstrings", "_version"}
)
# A child runs this before it has the program's `sys.path`. With that name in `sys.argv`, which it
# is yet to be given too, fuseray starts without the arrays.
_IN_CHILD = """
import contextlib, sys
sys.argv[:1] = ["fuseray"]
with contextlib.suppress(ImportError):
    from fuseray._transforms.regions.programs import start_child
    start_child(included)
"""


class _Loader(SourceFileLoader):
    policy: Policy

    def get_code(self, fullname: str) -> CodeType:
        """It neither reads nor writes `.pyc` files, which have no regions."""
        source = self.get_data(self.path)
        return compile_file(source, self.path, self.policy.rewriter(), is_script=False)


class _Inheritance:
    """Unpickled in a child of `multiprocessing`, it gives that child regions."""

    def __init__(self, included: Collection[str]) -> None:
        self._included = list(included)

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (_IN_CHILD, {"included": self._included})


class _SpawnLoader(SourceFileLoader):
    """Loads `multiprocessing.spawn`, and adds to what that tells each new child."""

    inheritance: _Inheritance

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        usual = module.get_preparation_data
        vars(module)["get_preparation_data"] = lambda *args: {
            **usual(*args),
            "fuseray": self.inheritance,
        }


class _Finder:
    def __init__(self, policy: Policy, included: Collection[str]) -> None:
        self._policy, self._included = policy, included
        self._prefixes = tuple(f"{name}." for name in included)

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, _, rest = name.partition(".")
        is_bare = top == "fuseray" and "fuseray._api" not in sys.modules
        if is_bare and rest.partition(".")[0] not in _COMPILER:
            # The program uses fuseray's arrays, which the command has started without.
            getattr(sys.modules[top], "Array", None)
        spec = PathFinder.find_spec(name, path, target)
        if not (spec and spec.origin and type(spec.loader) is SourceFileLoader):
            return spec
        if name == "multiprocessing.spawn":
            spec.loader = spawning = _SpawnLoader(name, spec.origin)
            spawning.inheritance = _Inheritance(self._included)
        elif not (top == "fuseray" or isolation.state.is_compiling) and (
            f"{name}.".startswith(self._prefixes) or not is_installed(spec.origin)
        ):
            spec.loader = loader = _Loader(name, spec.origin)
            loader.policy = self._policy
        return spec


def start_child(included: Collection[str]) -> None:
    import runpy

    policy = Policy()
    _Finder(policy, included).install()

    def compile_main(source: bytes, filename: str, mode: str) -> CodeType:
        del vars(runpy)["compile"]
        return compile_file(source, filename, policy.rewriter(), is_script=True)

    # The child reads a script with `runpy.run_path`, which asks no finder.
    vars(runpy)["compile"] = compile_main


def run(
    target: str,
    arguments: Sequence[str],
    is_module: bool,
    included: Collection[str],
    policy: Policy,
) -> None:
    """Run a file or a module as `__main__`."""
    keep_freed_memory()
    main = ModuleType("__main__")
    vars(main).update(__annotations__={}, __builtins__=builtins)
    if sys.version_info >= (3, 14):
        del main.__annotations__
    # The old module's functions are still running, so it has to stay alive.
    _launcher, sys.modules["__main__"] = sys.modules["__main__"], main
    _Finder(policy, included).install()
    sys.argv[:] = "-m" if is_module else target, *arguments
    path = os.path.join(os.getcwd(), target)
    is_package = not is_module and (os.path.isdir(path) or path.endswith((".zip", ".pyz")))
    folder = path if is_package else os.path.dirname(os.path.realpath(path))
    if is_module or is_package:
        import runpy
    if not sys.flags.safe_path or is_package:
        sys.path[: not sys.flags.safe_path] = [os.getcwd() if is_module else folder]
        isolation.give_way_to(sys.path[0])
    _check_included(included)
    try:
        if is_module or is_package:
            runpy._run_module_as_main(target if is_module else "__main__", is_module)  # type: ignore[attr-defined]
        else:
            loader = SourceFileLoader("__main__", path)
            vars(main).update(__file__=path, __cached__=None, __loader__=loader)
            source = _read_script(loader)
            exec(compile_file(source, path, policy.rewriter(), is_script=True), vars(main))
    except SystemExit:
        raise
    except BaseException as error:
        _report_without_our_frames(error)
        raise


def _report_without_our_frames(error: BaseException) -> None:
    """Python is about to call `sys.excepthook`, and to end the process as it does for `error`."""
    usual, traceback = sys.excepthook, without_our_frames(error.__traceback__)

    def hook(kind: type[BaseException], error: BaseException, _: object) -> None:
        sys.excepthook, sys.last_traceback = usual, traceback
        try:
            usual(kind, error.with_traceback(traceback), traceback)
        except BaseException as failure:
            failure.__traceback__ = without_our_frames(failure.__traceback__)
            raise

    sys.excepthook = hook


def _check_included(included: Collection[str]) -> None:
    for name in included:
        from importlib.util import find_spec

        top = name.partition(".")[0]
        if not (top.isidentifier() and (top in sys.modules or find_spec(top))):
            print(f"fuseray: --include {name}: no module has the name {top!r}", file=sys.stderr)
            sys.exit(2)


def _read_script(loader: SourceFileLoader) -> bytes:
    try:
        return loader.get_data(loader.path)
    except OSError as error:
        reason = f"[Errno {error.errno}] {error.strerror}"
        print(f"fuseray: can't open file {loader.path!r}: {reason}", file=sys.stderr)
        sys.exit(2)
