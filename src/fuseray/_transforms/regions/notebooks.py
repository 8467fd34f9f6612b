"""`%load_ext fuseray`: give the cells of IPython and Jupyter regions."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Callable
from typing import Any, Protocol

from .profiles import Profile
from .programs import with_regions
from .sites import Policy


class Shell(Protocol):
    """What is used of IPython's `InteractiveShell`."""

    run_ast_nodes: Callable[..., Any]
    run_code: Callable[..., Any]
    run_cell: Callable[..., Any]
    register_magic_function: Callable[..., Any]


class _Extension:
    def __init__(self, shell: Shell) -> None:
        self.shell, self.policy = shell, Policy()
        self._run_nodes, self._run_code = shell.run_ast_nodes, shell.run_code
        self._rewriters: list[Any] = []

    async def run_ast_nodes(self, nodes: list[ast.stmt], name: str, *args: Any, **more: Any) -> Any:
        # IPython shows the value of a last expression or assignment, so that stays as it is.
        mode = more.get("interactivity", args[0] if args else "last_expr")
        shown = {"all": ast.stmt, "last_expr_or_assign": ast.stmt}.get(mode, ast.Expr)
        rewriter = self.policy.rewriter()
        rewriter.left_to_python.update(
            n
            for n in nodes[0 if mode == "all" else -1 :]
            if isinstance(n, shown) and not isinstance(n, ast.For | ast.While)
        )
        if linecache.getlines(name):
            nodes = with_regions(ast.Module(nodes, []), name, rewriter).body
        self._rewriters.append(rewriter)
        try:
            return await self._run_nodes(nodes, name, *args, **more)
        finally:
            self._rewriters.remove(rewriter)

    async def run_code(self, code: Any, *args: Any, **more: Any) -> Any:
        for rewriter in self._rewriters:
            code = rewriter.fill(code)
        return await self._run_code(code, *args, **more)

    def fuseray_profile(self, line: str, cell: str) -> None:
        """Run the cell, and print by line where the time went and what was compiled."""
        usual, self.policy = self.policy, Policy(sites=[])
        try:
            with Profile(self.policy) as profile:
                self.shell.run_cell(cell)
        finally:
            self.policy = usual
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
    extension = _Extension(shell)
    shell.run_ast_nodes, shell.run_code = extension.run_ast_nodes, extension.run_code
    shell.register_magic_function(extension.fuseray_profile, "cell")


def unload_ipython_extension(shell: Shell) -> None:
    """Leave later cells to Python. `%unload_ext fuseray` calls this.

    Parameters
    ----------
    shell : IPython.InteractiveShell

    Returns
    -------
    None
    """
    del shell.run_ast_nodes, shell.run_code
