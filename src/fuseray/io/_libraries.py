"""The libraries of the `io` extra, each imported when a file first needs it."""

from __future__ import annotations

from importlib import import_module
from typing import Any


def library(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'image files need {module}, which comes with: pip install "fuseray[io]"'
        ) from error
