"""The threads that NumPy's work runs on.

After each call, OpenBLAS's threads spin for tens of milliseconds. That makes its next call quick, but keeps the cores
from our own threads, from XLA's, and from SciPy's copy of OpenBLAS. While those are in use, BLAS is held to the calling
thread, and a large matmul is split among threads that sleep when they are done.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import contextvars
import functools
import math
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import threadpoolctl  # type: ignore[import-untyped]

from jtensor._engine.platform import forking
from jtensor._engine.policy.tuning import THREADS_RETURN
from jtensor._engine.state import quiet, settings

Result = TypeVar("Result")


class _OneThread:
    """Inside this block BLAS uses no threads. Entering it returns the thread count that BLAS would have used."""

    def __init__(self) -> None:
        self.chosen: int | None = None  # by `set_num_threads`
        self._lock = threading.RLock()
        self._inside = 0
        self._outer: list[tuple[Any, int]] = []
        forking.hold_across_fork(self._lock)

    def __enter__(self) -> int:
        with self._lock:
            if not self._inside:
                self._outer = [(each, each.get_num_threads()) for each in _libraries("scipy.linalg" in sys.modules)]
                for library, _ in self._outer:
                    library.set_num_threads(1)
            self._inside += 1
            return self.chosen or min((count for _, count in self._outer), default=1)

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._inside -= 1
            for library, count in () if self._inside else self._outer:
                library.set_num_threads(self.chosen or count)


one_thread = _OneThread()
_is_worker = contextvars.ContextVar("is_worker", default=False)


@functools.cache
def _libraries(with_scipy: bool) -> list[Any]:
    """Return the copies of BLAS that are loaded. The argument is only a cache key: SciPy loads another."""
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


class _Hold(threading.local):
    """For how long BLAS's threads are not to be woken. Estimates count it down, so that a seeded run repeats."""

    nanoseconds = 0.0  # infinite until the graph that is running has ended

    def count_down(self, run_time: float, is_program: bool) -> None:
        is_renewed = is_program or self.nanoseconds == math.inf
        self.nanoseconds = THREADS_RETURN if is_renewed else self.nanoseconds - run_time


hold = _Hold()


def splits_matmuls() -> bool:
    """Splitting a matmul can change its last bits, so deterministic algorithms never do."""
    return hold.nanoseconds > 0 and not (settings.same_bits or _is_worker.get())


def count() -> int:
    with one_thread as threads:
        return threads


def set_count(count: int) -> None:
    with one_thread:
        one_thread.chosen = count


@functools.cache
def _pool() -> concurrent.futures.ThreadPoolExecutor:
    return concurrent.futures.ThreadPoolExecutor(os.cpu_count(), "jtensor.numpy")


forking.at_fork(after_in_child=_pool.cache_clear)


def even_slices(length: int, most: int) -> list[slice]:
    """Cut a range into nearly equal slices of at most `most` items, or one. Two threads get as many each."""
    count = -(-length // max(most, 1))
    count = min(count + count % 2 * (count > 1), length)
    return [slice(length * at // count, length * (at + 1) // count) for at in range(count)]


def parallel_for(work: Callable[[slice], Result], length: int, max_parts: int | None = None) -> list[Result]:
    """Call `work` on consecutive parts of `range(length)`, each in a thread.

    Only a matmul gives `max_parts`. Any other work gains from threads only while BLAS's do not spin.
    """

    def as_worker(part: slice) -> Result:
        _is_worker.set(True)
        return work(part)

    if max_parts is None:
        hold.nanoseconds = math.inf
    with one_thread as threads:
        parts = 1 if _is_worker.get() else max(min(threads, length if max_parts is None else max_parts, length), 1)
        own, *others = (slice(length * i // parts, length * (i + 1) // parts) for i in range(parts))
        futures = []
        with contextlib.suppress(RuntimeError):  # the interpreter is exiting, and starts no more work
            for part in others:
                futures.append(_pool().submit(quiet().run, as_worker, part))
        results = [quiet().run(as_worker, part) for part in (own, *others[len(futures) :])]
        return [results[0], *(future.result() for future in futures), *results[1:]]
