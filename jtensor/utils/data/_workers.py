"""A loader's workers. They are threads, because JAX hangs in a forked process."""

from __future__ import annotations

import atexit
import contextlib
import copy
import dataclasses
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from jtensor import Tensor
from jtensor._core.generator import thread_default_generator
from jtensor._engine.evaluation import flush
from jtensor.utils.data._fetch import FetchPlan
from jtensor.utils.data.dataset import ChainDataset, ConcatDataset, Subset

_EXIT_WAIT_SECONDS = 5.0


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    """Which worker is running, with its seed and its own copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


class Reply(NamedTuple):
    """A worker's answer to one request."""

    worker: int
    batch: Any
    error: BaseException | None


def get_worker_info() -> WorkerInfo | None:
    """Describe the loader's worker that calls this, or return None in any other thread."""
    thread = threading.current_thread()
    return thread.info if isinstance(thread, Worker) else None


class _Discarded:
    """The class that a dataset's copy takes on so that its `__del__` does not close what the original still uses."""


def _private_copy(dataset: Any, cleanup: contextlib.ExitStack) -> Any:
    """Return a shallow copy, on which a worker can set attributes without the others seeing them."""
    if isinstance(dataset, Tensor | np.ndarray) or not hasattr(dataset, "__dict__"):
        return dataset
    cls = type(dataset)
    if cls.__new__ is object.__new__ and not getattr(cls, "__slots__", ()):
        # Not copy.copy: it would call a __getstate__ meant for pickling, and recurses in a forwarding __getattr__.
        clone = object.__new__(cls)
        vars(clone).update(vars(dataset))
        if hasattr(cls, "__del__"):
            cleanup.callback(object.__setattr__, clone, "__class__", _Discarded)
    else:
        clone = copy.copy(dataset)
    if isinstance(clone, Subset):
        clone.dataset = _private_copy(clone.dataset, cleanup)
    elif isinstance(clone, ConcatDataset | ChainDataset) and isinstance(clone.datasets, list | tuple):
        clone.datasets = [_private_copy(part, cleanup) for part in clone.datasets]
    return clone


class Worker(threading.Thread):
    """Answers every request, in order, with a batch or an error, so that the caller never waits in vain."""

    def __init__(self, info: WorkerInfo, plan: FetchPlan, initialize: Callable[[int], None] | None) -> None:
        super().__init__(name=f"DataLoader worker {info.id}", daemon=True)
        self._cleanup = contextlib.ExitStack()
        self.info = dataclasses.replace(info, dataset=_private_copy(info.dataset, self._cleanup))
        self._plan = plan
        self._initialize = initialize
        self._requests: SimpleQueue[Any] = SimpleQueue()
        self._is_dismissed = False

    def request(self, index: Any, replies: SimpleQueue[Reply]) -> None:
        """Ask for a batch. A queue of replies that the worker has not seen before starts a new epoch."""
        self._requests.put((index, replies))

    def dismiss(self) -> None:
        """End the thread after its current batch. This takes no lock, so the garbage collector may call it."""
        self._is_dismissed = True
        self._requests.put(None)

    def run(self) -> None:
        with self._cleanup:
            try:
                self._cleanup.enter_context(thread_default_generator(self.info.seed))
                if self._initialize is not None:
                    self._initialize(self.info.id)
            except BaseException as error:
                failures = [self._failure(error)]
            else:
                return self._serve()
            # The error is handed over, not kept: once raised, its traceback would keep the iterator alive.
            for _, replies in iter(self._requests.get, None):
                replies.put(failures.pop() if failures else self._failure(RuntimeError("worker_init_fn failed")))

    def _serve(self) -> None:
        epoch = None
        for index, replies in iter(self._requests.get, None):
            if self._is_dismissed:
                return
            try:
                if replies is not epoch:
                    fetch = self._plan.start_epoch(self.info.dataset)
                    epoch = replies
                batch = fetch(index)
                flush()  # Pending work belongs to the thread that recorded it.
                replies.put(Reply(self.info.id, batch, None))
            except BaseException as error:
                replies.put(self._failure(error))

    def _failure(self, error: BaseException) -> Reply:
        if isinstance(error, Exception):
            error.add_note(f"Caught {type(error).__name__} in {self.name}.")
            return Reply(self.info.id, None, error)
        # A dataset's sys.exit() must not end the caller as if all were well.
        exited = RuntimeError(f"{self.name} exited unexpectedly with {error!r}")
        exited.__cause__ = error
        return Reply(self.info.id, None, exited)


def dismiss_all(workers: list[Worker]) -> None:
    for worker in workers:
        worker.dismiss()


@atexit.register
def _wait_for_workers() -> None:
    # A thread that is inside XLA while the interpreter shuts down can abort the process.
    workers = [thread for thread in threading.enumerate() if isinstance(thread, Worker)]
    dismiss_all(workers)
    deadline = time.monotonic() + _EXIT_WAIT_SECONDS
    for worker in workers:
        worker.join(max(0, deadline - time.monotonic()))
