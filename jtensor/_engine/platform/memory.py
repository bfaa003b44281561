"""Memory on the host, and running out of it anywhere."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import mmap
import os
import sys
from typing import Any

import numpy as np

ALIGNMENT = 64  # bytes; XLA borrows NumPy memory that starts on this boundary, and copies any other
MAX_HEAP_BLOCK = 2**25 - 2**16  # bytes, above which glibc maps each block afresh
MAX_RESERVE = 2**30  # bytes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_reserved = [0]


class OutOfMemoryError(RuntimeError):
    """A device has no room for a result."""

    __module__ = "jtensor"


def translated(error: Exception) -> Exception:
    """Return PyTorch's error in place of NumPy's or XLA's for a failed allocation, and any other as it is."""
    is_allocation = (
        isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)
    )
    return OutOfMemoryError(f"out of memory: can't allocate memory. {error}") if is_allocation else error


def can_allocate(size: int) -> bool:
    """Ask the system for this many bytes, and give them back untouched."""
    try:
        mmap.mmap(-1, size, access=mmap.ACCESS_COPY).close()
    except OSError:
        return False
    return True


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    raw = np.empty(math.prod(shape) * dtype.itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % ALIGNMENT)


@functools.cache
def keep_freed_memory() -> None:
    """glibc gives freed memory back to the system, and the page faults of taking it again are a third of NumPy's time.

    Its threshold for that follows the largest block freed so far, up to 32 MiB. This one's pages are never touched.
    """
    np.empty(MAX_HEAP_BLOCK, np.uint8)


def reserve_for_program(needed: int) -> None:
    """Leave room on glibc's heap for a program's buffers, which would be mapped and faulted in again at every run."""
    size = min(2 * needed, MAX_RESERVE, host_memory() // 12)  # its last results are still alive when it runs again
    if size > max(needed, _reserved[0]) and _is_default_glibc():
        _reserved[0], mallopt = size, ctypes.CDLL(None).mallopt
        if mallopt(_M_MMAP_THRESHOLD, size + 2**20):
            mallopt(_M_TRIM_THRESHOLD, size * 3 // 2 + 2 * MAX_HEAP_BLOCK)
            with contextlib.suppress(MemoryError):
                np.empty(size, np.uint8)
            mallopt(_M_MMAP_THRESHOLD, MAX_HEAP_BLOCK)  # so that no other large block makes the heap grow


def _is_default_glibc() -> bool:
    is_tuned = {"GLIBC_TUNABLES", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"} & set(os.environ)
    return sys.platform == "linux" and hasattr(ctypes.CDLL(None), "gnu_get_libc_version") and not is_tuned


@functools.cache
def host_memory() -> int:
    """Return the bytes of physical memory: no tensor on the CPU may be larger."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**40
