"""`fuseray run`: start a program as `python` does, with regions in the program's own files."""

from __future__ import annotations

import ast
import builtins
import os
import sys
from collections.abc import Collection, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from .python.resume import without_our_frames
from .python.rewrite import Rewriter
from .python.scopes import Scope
from .python.sources import MOST_SOURCE_BYTES, is_installed
from .sites import Policy

_READ_BYTECODE = frozenset({"numba", "cupyx", "torch._dynamo"})
"""These compile a function from its bytecode, so a file that imports one is left as it is."""
_COMPILER = frozenset({"_api", "_transforms", "_graph", "_codegen", "_runtime", "_docstrings"})


def with_regions(module: ast.Module, filename: str, rewriter: Rewriter) -> ast.Module:
    imported = set()
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            imported |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add(node.module or "")
    if any(f"{name}.".startswith(f"{other}.") for name in imported for other in _READ_BYTECODE):
        return module
    return ast.Module(rewriter.body(Scope(module, filename)), [])


def compile_file(source: bytes, filename: str, policy: Policy) -> CodeType:
    if len(source) <= MOST_SOURCE_BYTES:
        # This raises for a syntax error, and warns, just as Python would.
        module = compile(source, filename, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        plain = compile(module, filename, "exec", dont_inherit=True)  # type: ignore[call-overload]
        rewriter = policy.rewriter()
        try:
            return rewriter.compile(with_regions(module, filename, rewriter).body, filename)  # type: ignore[arg-type]
        except (RecursionError, SyntaxError):
            # Python limits how deeply blocks may be nested, and a region adds one.
            return plain
    return compile(source, filename, "exec", dont_inherit=True)


class _Loader(SourceFileLoader):
    policy: Policy

    def get_code(self, fullname: str) -> CodeType:
        """It neither reads nor writes `.pyc` files, which have no regions."""
        return compile_file(self.get_data(self.path), self.path, self.policy)


class _Finder:
    def __init__(self, policy: Policy, included: Collection[str]) -> None:
        self._policy, self._included = policy, tuple(f"{name}." for name in included)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, _, rest = name.partition(".")
        is_bare = top == "fuseray" and "fuseray._api" not in sys.modules
        if is_bare and rest.partition(".")[0] not in _COMPILER:
            # The program uses fuseray's arrays, which the command has started without.
            getattr(sys.modules[top], "Array", None)
        spec = PathFinder.find_spec(name, path, target)
        if not (spec and spec.origin and type(spec.loader) is SourceFileLoader):
            return spec
        if f"{name}.".startswith(self._included) or not is_installed(spec.origin):
            spec.loader = loader = _Loader(name, spec.origin)
            loader.policy = self._policy
        return spec


def run(
    target: str,
    arguments: Sequence[str],
    is_module: bool,
    included: Collection[str],
    policy: Policy,
) -> None:
    """Run a file or a module as `__main__`."""
    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    if sys.version_info >= (3, 14):
        del main.__annotations__
    # The old module's functions are still running, so it has to stay alive.
    _launcher, sys.modules["__main__"] = sys.modules["__main__"], main
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(policy, included))
    sys.argv[:] = "-m" if is_module else target, *arguments
    path = os.path.join(os.getcwd(), target)
    is_package = not is_module and (os.path.isdir(path) or _is_archive(path))
    folder = path if is_package else os.path.dirname(os.path.realpath(path))
    if not sys.flags.safe_path or is_package:
        sys.path[: not sys.flags.safe_path] = [os.getcwd() if is_module else folder]
    try:
        if is_module or is_package:
            import runpy

            runpy._run_module_as_main(target if is_module else "__main__", is_module)  # type: ignore[attr-defined]
        else:
            loader = SourceFileLoader("__main__", path)
            vars(main).update(__file__=path, __cached__=None, __loader__=loader)
            exec(compile_file(_read_script(loader), path, policy), vars(main))
    except SystemExit:
        raise
    except BaseException as error:
        # Python prints nothing more, and ends the process as it does for this exception.
        hook, traceback = sys.excepthook, without_our_frames(error.__traceback__)
        sys.excepthook = lambda *_: None
        hook(type(error), error.with_traceback(traceback), traceback)
        raise


def _is_archive(path: str) -> bool:
    return path.endswith((".zip", ".pyz"))


def _read_script(loader: SourceFileLoader) -> bytes:
    try:
        return loader.get_data(loader.path)
    except OSError as error:
        reason = f"[Errno {error.errno}] {error.strerror}"
        print(f"fuseray: can't open file {loader.path!r}: {reason}", file=sys.stderr)
        sys.exit(2)
