"""Files that are kept between runs. Each is checked when it is read, and the least used go when there are too many."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def location() -> Path | None:
    """Return the cache's folder, or None if it is turned off."""
    if (chosen := os.environ.get("JTENSOR_CACHE_DIR")) is not None:
        return Path(chosen).expanduser() if chosen else None
    usual = {"darwin": "~/Library/Caches", "win32": "~/AppData/Local"}.get(sys.platform, "~/.cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or usual).expanduser() / "jtensor"


class Store(NamedTuple):
    """Entries lie in folders by the first `digits` of their key, so that a write has few of them to look through."""

    name: str
    digits: int
    folder_bytes: int
    folder_entries: int

    def path_for(self, root: Path, parts: object) -> Path:
        key = hashlib.sha256(repr(parts).encode()).hexdigest()
        return _private(_private(root / self.name) / key[: self.digits]) / key

    def write(self, path: Path, data: bytes) -> None:
        """Write under another name and rename, so that other processes see all of an entry or none."""
        descriptor, name = tempfile.mkstemp(dir=path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(path, data) + data)
            os.replace(name, path)
        finally:
            Path(name).unlink(missing_ok=True)
        self._trim(path.parent)

    def _trim(self, folder: Path) -> None:
        """Keep the entries that were used last."""
        entries = []
        for each in list(os.scandir(folder)):
            with contextlib.suppress(FileNotFoundError):  # another process is trimming too
                status = each.stat()
                entries.append((status.st_mtime_ns, status.st_size, each.path))
        total = 0
        for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
            total += size
            if total > self.folder_bytes or count > self.folder_entries:
                Path(path).unlink(missing_ok=True)


def read(path: Path) -> bytes:
    whole = path.read_bytes()
    if whole[:_CHECKSUM_BYTES] != _checksum(path, data := whole[_CHECKSUM_BYTES:]):
        raise ValueError(f"{path} is damaged")
    with contextlib.suppress(OSError):  # a read-only disk
        os.utime(path)
    return data


def _private(folder: Path) -> Path:
    """Make the folder, and raise unless only this user can write to it: an entry is code."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if sys.platform != "win32" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"other users can write to {folder}")
    return folder


def _checksum(path: Path, data: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + data).digest()
