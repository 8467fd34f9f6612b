"""`%load_ext fuseray`: give the cells of IPython and Jupyter regions."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, Protocol

from .profiles import Profile
from .python.facts import DEFINITIONS, facts_of
from .python.files import READ_BYTECODE
from .python.isolation import Silence
from .python.resume import Tools
from .python.rewrite import template
from .python.scopes import Scope
from .sites import Policy


class Shell(Protocol):
    """What is used of IPython's `InteractiveShell`."""

    compile: Any
    run_cell: Callable[..., Any]
    register_magic_function: Callable[..., Any]


class _Compiler:
    """Stands in for the shell's compiler, which gets a cell's statements, and those of `%%time`."""

    def __init__(self, shell: Shell) -> None:
        self.usual, self._shell, self._policy = shell.compile, shell, Policy()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.usual, name)

    def __call__(self, source: Any, filename: str, *args: Any, **keywords: Any) -> CodeType:
        plain = self.usual(source, filename, *args, **keywords)
        # A statement whose value is shown is no `Module`. What `%timeit` times has no effect, and
        # so might be left out.
        if not isinstance(source, ast.Module) or filename == "<magic-timeit>":
            return plain
        defines = any(not facts_of(each).kinds.isdisjoint(DEFINITIONS) for each in source.body)
        if defines and not sys.modules.keys().isdisjoint(READ_BYTECODE):
            return plain
        rewriter = self._policy.rewriter()
        try:
            body = rewriter.body(Scope(source, filename))
            if rewriter.constants and not all(isinstance(e, DEFINITIONS) for e in source.body):
                # An embedded shell keeps its variables apart from the globals.
                tools = rewriter.constant(Tools(), body[0])
                (choice,) = template("if T.globals() is T.locals(): pass", body[0], T=tools)
                choice.body, choice.orelse, body = body, source.body, [choice]
            with Silence():
                code = self.usual(ast.Module(body, []), filename, *args, **keywords)
        except (RecursionError, SyntaxError):
            # Python limits how deeply blocks may be nested, and a region adds one.
            return plain
        return rewriter.fill(code)

    def fuseray_profile(self, line: str, cell: str) -> None:
        """Run the cell, and print by line where the time went and what was compiled."""
        with Profile() as profile:
            self._shell.run_cell(cell)
        print(profile)


def load_ipython_extension(shell: Shell) -> None:
    """Compile the loops and array code of all later cells. `%load_ext fuseray` calls this.

    Parameters
    ----------
    shell : IPython.InteractiveShell

    Returns
    -------
    None
    """
    if not isinstance(shell.compile, _Compiler):
        shell.compile = _Compiler(shell)
    shell.register_magic_function(shell.compile.fuseray_profile, "cell")


def unload_ipython_extension(shell: Shell) -> None:
    """Leave later cells to Python. `%unload_ext fuseray` calls this.

    Parameters
    ----------
    shell : IPython.InteractiveShell

    Returns
    -------
    None
    """
    if isinstance(shell.compile, _Compiler):
        shell.compile = shell.compile.usual
