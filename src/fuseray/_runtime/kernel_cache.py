"""Compiled kernels, kept in memory and on disk for every back end."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from .tracing import note

if TYPE_CHECKING:
    from pathlib import Path

Entry = TypeVar("Entry")

DISK_LIMIT = 256 << 20
_SUFFIX = ".kernel"
_DIGEST_BYTES = 32


class Memo(Generic[Entry]):
    """A table in memory that forgets what was used longest ago, and all of it on `clear()`.

    Threads may share it with no lock. At worst an entry is lost, and is made again.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.entries: dict[Hashable, list[Any]] = {}
        """Each entry with the time of its last use; keys are long, so they are hashed once."""
        self._clock = itertools.count()
        _memos.append(self)

    def get(self, key: Hashable) -> Entry | None:
        found = self.entries.get(key)
        if found is None:
            return None
        found[1] = next(self._clock)
        return found[0]

    def put(self, key: Hashable, entry: Entry) -> Entry:
        if len(self.entries) >= self.limit:
            by_age = sorted(self.entries.copy().items(), key=lambda item: item[1][1])
            self.entries = dict(by_age[self.limit // 4 :])
        self.entries[key] = [entry, next(self._clock)]
        return entry


_memos: list[Memo[Any]] = []
loaded: Memo[Any] = Memo(1024)
_written_since_pruning = DISK_LIMIT


class CacheInfo(NamedTuple):
    directory: Path
    entries: int
    bytes: int
    limit_bytes: int
    in_memory: int
    is_trusted: bool
    """False if the folder is not used, because it is another user's or others can write to it."""


def directory() -> Path:
    """Return the folder of compiled kernels: `FUSERAY_CACHE_DIR`, else the user's cache folder."""
    from pathlib import Path

    import platformdirs

    chosen = os.environ.get("FUSERAY_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("fuseray")


def info() -> CacheInfo:
    """Return where the cache is and how much it holds."""
    sizes = [size for _, size, _ in _entries()]
    held = len(loaded.entries)
    return CacheInfo(
        directory(), len(sizes), sum(sizes), DISK_LIMIT, held, _is_trusted(directory())
    )


def _is_private(status: os.stat_result) -> bool:
    """Windows has no such modes, and keeps a user's cache folder private by itself."""
    return not hasattr(os, "geteuid") or (
        status.st_uid == os.geteuid() and not status.st_mode & 0o022
    )


def _is_trusted(folder: Path) -> bool:
    with suppress(OSError):
        return _is_private(folder.stat())
    return True


def _read(path: Path) -> bytes:
    if not _is_trusted(path.parent):
        return b""
    with path.open("rb") as file:
        # The open file is checked too, since the folder may have been swapped in between.
        return file.read() if _is_private(os.fstat(file.fileno())) else b""


def clear() -> None:
    """Forget every compiled kernel, in memory and on disk. Other files in the folder stay."""
    for memo in _memos:
        memo.entries = {}
    for _, _, path in _entries():
        path.unlink(missing_ok=True)


def binary(name: str, compiler: str, source: str, compile_: Callable[[str], bytes]) -> bytes:
    """Return compiled `source`. `compiler` names the compiler, its version, options and target."""
    key = f"{compiler}\0{source}"
    code = stored(key)
    if code is None:
        note("compiles", name)
        store(key, code := compile_(source))
    return code


def _locate(key: str) -> tuple[Path, Callable[[bytes], bytes]]:
    """Return the file of an entry, and the checksum that its content starts with."""
    from hashlib import sha256

    digest = sha256(key.encode(errors="surrogatepass")).digest()
    return directory() / (digest.hex() + _SUFFIX), lambda code: sha256(digest + code).digest()


def stored(key: str) -> bytes | None:
    """Return what `store` was given, unless it is gone or damaged."""
    path, checksum = _locate(key)
    with suppress(OSError):
        found = _read(path)
        if found[:_DIGEST_BYTES] == checksum(found[_DIGEST_BYTES:]):
            with suppress(OSError):
                os.utime(path)
            return found[_DIGEST_BYTES:]
    return None


def store(key: str, content: bytes) -> None:
    path, checksum = _locate(key)
    with suppress(OSError):
        _write(path, checksum(content) + content)


def _write(path: Path, content: bytes) -> None:
    global _written_since_pruning
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not _is_trusted(path.parent):
        return
    # It has the suffix of an entry, so one left by a killed process is pruned like any other.
    partial = path.with_name(f"partial-{os.urandom(8).hex()}{_SUFFIX}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    _written_since_pruning += len(content)
    if _written_since_pruning > DISK_LIMIT // 8:
        _written_since_pruning = 0
        _prune(DISK_LIMIT - DISK_LIMIT // 8)


def _entries() -> list[tuple[float, int, Path]]:
    found = []
    with suppress(OSError):
        for path in directory().glob("*" + _SUFFIX):
            with suppress(OSError):
                status = path.stat()
                found.append((status.st_mtime, status.st_size, path))
    return found


def _prune(room: int) -> None:
    for _, size, path in sorted(_entries(), reverse=True):
        room -= size
        if room < 0:
            path.unlink(missing_ok=True)
