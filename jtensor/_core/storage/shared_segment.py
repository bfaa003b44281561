"""Memory that several processes map. Its file has no name, so the system frees it however they end."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import tempfile
import uuid
import weakref
from typing import Any

import numpy as np

SUPPORTED = os.name == "posix"


def anonymous_file() -> int:
    """Return the descriptor of an empty file. On Linux it is in memory, and the size of /dev/shm does not limit it."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("jtensor")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


@functools.cache
def _libc() -> Any:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64
    libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t
    return libc


class _Mapping:
    """Python's `mmap` keeps a descriptor open, so a list of a thousand batches would use them all up."""

    def __init__(self, descriptor: int, size: int, flags: int) -> None:
        address = _libc().mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, descriptor, 0)
        if address == ctypes.c_void_p(-1).value:
            raise OSError(ctypes.get_errno(), f"cannot map {size} bytes: {os.strerror(ctypes.get_errno())}")
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
        weakref.finalize(self, _libc().munmap, address, size).atexit = False


def mapped(descriptor: int, shared: bool) -> np.ndarray:
    """Return a file's bytes, which outlive its descriptor. Other processes see writes to them only if `shared`."""
    return np.asarray(
        _Mapping(descriptor, os.fstat(descriptor).st_size, mmap.MAP_SHARED if shared else mmap.MAP_PRIVATE)
    )


class Segment:
    """The file behind a shared storage, kept open so that it can be sent on. `key` is the same in every process."""

    def __init__(self, descriptor: int, key: bytes, requested: bool) -> None:
        self.descriptor, self.key = descriptor, key
        self.requested = requested  # by `share_memory_`, and not only by being sent to another process
        weakref.finalize(self, os.close, descriptor).atexit = False

    @classmethod
    def holding(cls, data: np.ndarray) -> Segment:
        """Return a new segment with a copy of these bytes."""
        if not SUPPORTED:
            raise NotImplementedError("jtensor shares memory between processes only on Linux and macOS")
        segment = cls(anonymous_file(), uuid.uuid4().bytes, requested=False)
        # Written and not mapped, so that a lack of room is an error and not SIGBUS. An empty file cannot be mapped.
        with open(segment.descriptor, "wb", closefd=False) as file:
            file.write(data.data if data.size else b"\0")
        return segment
