"""Let Dask use fuseray's arrays as the chunks of its own."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from .. import cells
from ..core import Array


@functools.cache
def register_chunks() -> None:
    import dask.array
    from dask.array.dispatch import percentile_lookup

    dask.array.register_chunk_type(Array)
    percentile_lookup.register(Array, percentile_lookup.dispatch(np.ndarray))


def register_if_dask_is_loaded() -> None:
    """Dask has no hook for the types of its chunks, so it is told when it first touches one."""
    if "dask.array" in sys.modules:
        register_chunks()


def token(array: Array) -> Any:
    from dask.tokenize import normalize_token

    register_if_dask_is_loaded()
    return normalize_token(("fuseray", array._device.name, cells.to_numpy(array)))
