"""Compile a whole file with regions, and keep the result on disk, as Python keeps `.pyc` files.

What is kept is the bytecode, and where in the text each region lies. So a file that was seen
before is not even parsed until one of its regions is reached.
"""

from __future__ import annotations

import ast
import functools
import marshal
from types import CodeType
from typing import Any

from .facts import statements_in
from .isolation import Silence, compiling
from .region import NodeKey, Region, key_of
from .rewrite import Rewriter
from .scopes import Scope, blocks_of
from .sources import MOST_SOURCE_BYTES, find_scope, place_of, state_of

_LEAST_KEPT_BYTES = 3000
"""A shorter file is rewritten in less time than it takes to open the cache."""
READ_BYTECODE = ("numba", "cupyx", "torch._dynamo")
"""These compile a function from its bytecode, so a file that imports one is left as it is."""


class _File:
    def __init__(self, source: bytes, filename: str) -> None:
        self._source, self._filename = source, filename
        self._scopes: dict[tuple[str, int] | None, Scope] = {}

    @functools.cached_property
    def _module(self) -> ast.Module:
        with Silence():
            return ast.parse(self._source, self._filename)

    def scope(self, place: tuple[str, int] | None) -> Scope:
        if place not in self._scopes:
            found = place and find_scope(self._module, place, self._filename)
            self._scopes[place] = found or Scope(self._module, self._filename)
        return self._scopes[place]


class _KeptRegion(Region):
    """It finds its statements when they are first needed."""

    def __init__(
        self, file: _File, place: tuple[str, int] | None, first: NodeKey, count: int
    ) -> None:
        self._file, self._place, self._first, self._count = file, place, first, count

    @functools.cached_property
    def scope(self) -> Scope:  # type: ignore[override]
        return self._file.scope(self._place)

    @functools.cached_property
    def statements(self) -> list[ast.stmt]:  # type: ignore[override]
        line = self._first[0]
        around: list[ast.AST] = [self.scope.node]
        for outer in around:
            for node, field in blocks_of(outer):
                block = getattr(node, field)
                for at, each in enumerate(block):
                    if each.lineno <= line <= each.end_lineno:
                        if key_of(each) == self._first:
                            return block[at : at + self._count]
                        around.append(each)
        raise AssertionError("the text of a file is a part of its key")


def _address(region: Region) -> tuple[Any, ...]:
    node = region.scope.node
    place = None if isinstance(node, ast.Module) else place_of(node)
    return place, key_of(region.statements[0]), len(region.statements)


def _reads_bytecode(statements: list[ast.stmt]) -> bool:
    for each in statements:
        if isinstance(each, ast.Import | ast.ImportFrom):
            names = [getattr(each, "module", None), *(alias.name for alias in each.names)]
            if any(f"{a}.".startswith(f"{b}.") for a in names for b in READ_BYTECODE):
                return True
        elif _reads_bytecode(statements_in(each)):
            return True
    return False


def _rewritten(source: bytes, filename: str, rewriter: Rewriter) -> tuple[CodeType | None, bool]:
    """Return the code with its placeholders, if there can be any, and whether Python warns."""
    with Silence() as silence:
        try:
            module = compile(source, filename, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
            assert isinstance(module, ast.Module)
            if _reads_bytecode(module.body):
                return None, False
            module = ast.Module(rewriter.body(Scope(module, filename)), [])
            return compile(module, filename, "exec", dont_inherit=True), silence.has_warned
        except (RecursionError, SyntaxError, ValueError):
            # The file is wrong, or its blocks are nested so deeply that Python allows no more.
            return None, False


def compile_file(source: bytes, filename: str, rewriter: Rewriter, is_script: bool) -> CodeType:
    """It raises for a syntax error, and warns, as Python does: for a script, at each run."""
    plain = functools.partial(compile, source, filename, "exec", dont_inherit=True)
    if len(source) > MOST_SOURCE_BYTES:
        return plain()
    if len(source) < _LEAST_KEPT_BYTES:
        code, warns = _rewritten(source, filename, rewriter)
    else:
        with compiling():
            code, warns = _kept_or_rewritten(source, filename, rewriter, is_script)
    if code is None:
        return plain()
    if warns:
        plain()
    return rewriter.fill(code)


def _kept_or_rewritten(
    source: bytes, filename: str, rewriter: Rewriter, is_script: bool
) -> tuple[CodeType | None, bool]:
    from ...._runtime import kernel_cache

    key = f"{_versions()} {rewriter.is_eager} {filename}\0{source.decode('latin-1')}"
    if content := kernel_cache.stored(key):
        code, warns, addresses, places = marshal.loads(content)
        file = _File(source, filename)
        for placeholder, address in addresses.items():
            rewriter.constants[placeholder] = rewriter.make_site(_KeptRegion(file, *address))
        rewriter.scopes.update({each: functools.partial(file.scope, each) for each in places})
        return code, warns and is_script
    code, warns = _rewritten(source, filename, rewriter)
    if code is not None:
        addresses = {name: _address(site.region) for name, site in rewriter.constants.items()}
        kernel_cache.store(key, marshal.dumps((code, warns, addresses, list(rewriter.scopes))))
    return code, warns


@functools.cache
def _versions() -> str:
    return "file " + state_of("_transforms/regions/python")
