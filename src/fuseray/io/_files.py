"""Replace a file whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]


def lock_for(path: FilePath) -> AbstractContextManager[object]:
    """Return a lock between processes. It lies beside the file, since that gets replaced."""
    from filelock import FileLock

    target = Path(os.path.realpath(path))
    return FileLock(target.with_name(f".{target.name[:60]}.lock"))


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Give a new file, which takes the place of `path` if the block ends well."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".fuseray-{secrets.token_hex(8)}"
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise PermissionError(f"{os.fspath(path)} is not a regular file that may be written")
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
