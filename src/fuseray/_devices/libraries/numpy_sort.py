"""NumPy's sorts, along the last axis."""

from __future__ import annotations

from ..base import Buffer


def sort(rows: Buffer, stable: bool) -> None:
    rows.on_host().sort(stable=stable)


def argsort(order: Buffer, rows: Buffer) -> None:
    order.on_host()[...] = rows.on_host().argsort(stable=True)
