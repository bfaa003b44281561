"""The threads that compile while a script goes on. XLA lets go of the GIL, so they take little from it."""

from __future__ import annotations

import atexit
import concurrent.futures
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from jtensor._engine import devices, forking

MOST_THREADS = 4

Result = TypeVar("Result")

_unfinished: set[concurrent.futures.Future[Any]] = set()
_slots: threading.Semaphore | None = None


def start(work: Callable[[], Result]) -> concurrent.futures.Future[Result]:
    """Have `work` done by another thread, when a core is free for it. The future is cancelled if Python exits first."""
    global _slots
    slots = _slots = _slots or threading.Semaphore(max(min(devices.cpu_threads() - 1, MOST_THREADS), 1))
    future: concurrent.futures.Future[Result] = concurrent.futures.Future()

    def run() -> None:
        with slots:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)

    # An executor's threads would work through their whole queue before Python could exit.
    try:
        threading.Thread(target=run, name="jtensor.compile", daemon=True).start()
    except RuntimeError:  # Python is exiting already
        future.cancel()
    _unfinished.add(future)
    future.add_done_callback(_unfinished.discard)
    return future


def wait() -> None:
    concurrent.futures.wait(list(_unfinished))


@atexit.register
def _finish() -> None:
    """XLA cannot be stopped, and would crash if its libraries were torn down under it."""
    global _slots
    _slots = threading.Semaphore(0)  # what later exit handlers start is never begun
    for future in list(_unfinished):
        future.cancel()
    wait()


forking.at_fork(before=wait)  # a child would inherit the locks that a compilation holds
