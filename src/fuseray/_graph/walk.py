"""The one walk over a graph, which lays it out and gives the key of its plan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from .node import Kind, Node, make


class Walk:
    """A graph as it is at one moment, in an order that depends on its structure alone.

    Other threads may evaluate its nodes afterwards, so only their constants, dtypes and sizes are
    read from the nodes themselves. Hold the lock to make one.
    """

    __slots__ = ("key", "nodes", "pointers", "seen", "target_count")

    def __init__(self, targets: Sequence[Node]) -> None:
        nodes: list[Any] = list(targets)
        key: list[Any] = [nodes[0].device.name, len(nodes)]
        # Marking the nodes is twice as quick as keeping their places in a dictionary.
        seen, this = [], object()
        for place, node in enumerate(nodes):
            node.walk, node.place = this, place
        pointers: list[Any] = []
        for node in nodes:
            key.append(node.kind)
            pointers.append(node.pointer)
            for arg in node.args:
                if arg.walk is this:
                    key.append(arg.place)
                    continue
                if arg.walk is not None and arg.pointer is None:
                    seen.append(arg)
                arg.walk = this
                arg.place = len(nodes)
                nodes.append(arg)
                key.append(None)
        self.nodes, self.pointers, self.target_count = nodes, pointers, len(targets)
        self.key = tuple(key)
        """Each node's kind, followed by its operands: a place, or None for the next new one."""
        self.seen: list[Node] = seen
        """The nodes that an earlier kernel has computed without storing them."""

    def forget(self) -> None:
        """Leave the nodes as they were, since no kernel is going to compute them now."""
        for node in set(self.nodes).difference(self.seen):
            node.walk = None

    def kinds(self) -> list[Kind]:
        return [each for each in self.key[2:] if each is not None and type(each) is not int]

    def in_order(self) -> list[tuple[int, Kind, list[int]]]:
        """Return each node's place, kind, and the places of its operands, operands first."""
        entries: list[tuple[int, Kind, list[int]]] = []
        new = self.target_count
        for each in self.key[2:]:
            if isinstance(each, Kind):
                entries.append((len(entries), each, []))
            else:
                entries[-1][2].append(new if each is None else each)
                new += each is None
        return sorted(entries, key=lambda entry: self.nodes[entry[0]].serial)

    def copied(self, sizes: Iterator[Any] | None = None) -> list[Node]:
        """Return nodes of the same structure that nothing else knows, perhaps with other sizes."""
        kinds = self.kinds()
        if sizes is not None:
            resized = {kind: kind.with_sizes(sizes) for kind in dict.fromkeys(kinds)}
            kinds = [resized[kind] for kind in kinds]
        copies = self.nodes.copy()
        for place, _, operands in self.in_order():
            node, args = self.nodes[place], [copies[at] for at in operands]
            copies[place] = make(kinds[place], *args, constants=node.constants, device=node.device)
            copies[place].pointer = self.pointers[place]
        return copies

    def form_and_sizes(self) -> tuple[tuple[Any, ...], list[int]]:
        """Return the key without its sizes, and those in the order in which `copied` takes them."""
        form: list[Any] = []
        sizes: list[int] = []
        numbers: dict[Kind, tuple[int]] = {}
        for each in self.key:
            if each in numbers:
                form.append(numbers[each])
            elif isinstance(each, Kind):
                numbers[each] = (len(numbers),)
                own_form, own_sizes = each.form_and_sizes
                form.append(own_form)
                sizes += own_sizes
            else:
                form.append(each)
        return tuple(form), sizes
