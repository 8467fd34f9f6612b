"""Arguments and results that are arrays in nested tuples, lists and dictionaries."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..._array.interop.dispatch import each_leaf


def leaves_of(tree: Any) -> list[Any]:
    """Return what lies in a tree, but for None."""
    found: list[Any] = []
    each_leaf(tree, found.append)
    return [leaf for leaf in found if leaf is not None]


def with_leaves(tree: Any, leaves: Iterable[Any]) -> Any:
    """Return a tree of the same form that has other leaves."""
    remaining = iter(leaves)
    return each_leaf(tree, lambda leaf: leaf if leaf is None else next(remaining))


def form_of(tree: Any) -> Any:
    return each_leaf(tree, lambda leaf: leaf if leaf is None else ...)


def leaves_like(name: str, form: Any, tree: Any) -> list[Any]:
    """Return what `tree` has in the place of each leaf of `form`. None fills a whole branch."""
    if tree is None or form is None:
        return [None] * len(leaves_of(form))
    if isinstance(form, dict):
        if not isinstance(tree, dict) or tree.keys() != form.keys():
            raise TypeError(f"{name} must be a dictionary with the keys {list(form)}")
        pairs = [(each, tree[key]) for key, each in form.items()]
    elif isinstance(form, list | tuple):
        if not isinstance(tree, list | tuple) or len(tree) != len(form):
            raise TypeError(f"{name} must be a tuple or list of length {len(form)}")
        pairs = list(zip(form, tree, strict=True))
    else:
        return [tree]
    return [leaf for pair in pairs for leaf in leaves_like(name, *pair)]
