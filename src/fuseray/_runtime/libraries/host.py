"""What the CPU leaves to NumPy and SciPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Host = NDArray[Any]


def sort(rows: Host, stable: bool) -> None:
    rows.sort(stable=stable)


def argsort(rows: Host) -> Host:
    return rows.argsort(stable=True)


def matmul(out: Host, a: Host, b: Host, allow_tf32: bool) -> None:
    np.matmul(a, b, out=out)


def transform(x: Host, name: str, **options: Any) -> Host:
    import scipy.fft

    return getattr(scipy.fft, name)(x, **options)


def sparse_product(*parts: Host, shapes: tuple[Any, Any]) -> tuple[Host, Host, Host]:
    """Multiply two canonical CSR matrices, each given as data, indices and row offsets."""
    from scipy.sparse import csr_array

    product = csr_array(parts[:3], shapes[0]) @ csr_array(parts[3:], shapes[1])
    product.sort_indices()
    return product.data, product.indices, product.indptr
