"""One pass over a loader, with or without workers."""

from __future__ import annotations

import queue
import time
import weakref
from collections import deque
from typing import TYPE_CHECKING, Any, Self

from jtensor.utils.data._fetch import FetchPlan
from jtensor.utils.data._workers import Reply, Worker, WorkerInfo, dismiss_all
from jtensor.utils.data.dataset import IterableDataset
from jtensor.utils.data.sampler import _draw_seed

if TYPE_CHECKING:
    from jtensor.utils.data.dataloader import DataLoader


class LoaderIterator:
    """What both kinds of iterator do first, in the order in which PyTorch uses the random generator."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._sampler = loader._index_sampler
        self._indices = iter(self._sampler)
        self._base_seed = _draw_seed(loader.generator)
        self._plan = FetchPlan(loader.collate_fn, loader.batch_sampler is not None, loader.batch_size, loader.drop_last)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self._sampler)


class InlineIterator(LoaderIterator):
    """Reads each batch when it is asked for."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        if loader.timeout:
            raise AssertionError("a DataLoader can time out only with num_workers > 0")
        super().__init__(loader)
        self._fetch = self._plan.start_epoch(loader.dataset)

    def __next__(self) -> Any:
        return self._fetch(next(self._indices))


class WorkerIterator(LoaderIterator):
    """Keeps each worker `prefetch_factor` batches ahead, and takes from the workers in turn."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        if not loader.prefetch_factor:
            raise AssertionError("prefetch_factor must be greater than 0")
        super().__init__(loader)
        self._prefetch_factor = loader.prefetch_factor
        self._timeout = loader.timeout
        self._in_order = loader.in_order
        self._is_persistent = loader.persistent_workers
        self._is_stream = isinstance(loader.dataset, IterableDataset)
        self._workers: list[Worker] = []
        self._dismiss = weakref.finalize(self, dismiss_all, self._workers)
        for number in range(loader.num_workers):
            info = WorkerInfo(number, loader.num_workers, self._base_seed + number, loader.dataset)
            self._workers.append(Worker(info, self._plan, loader.worker_init_fn))
            self._workers[-1].start()
        self.start_epoch()

    def start_epoch(self) -> None:
        """Begin a pass. Replies to an unfinished one go to its own queue, which nobody reads."""
        self._indices = iter(self._sampler)
        self._replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._early: list[deque[Reply]] = [deque() for _ in self._workers]
        self._awaited: deque[int] = deque()  # The worker of each open request, oldest first.
        for number in list(range(len(self._workers))) * self._prefetch_factor:
            self._request(number)

    def _request(self, worker: int) -> None:
        try:
            index = next(self._indices)
        except StopIteration:
            return
        self._workers[worker].request(index, self._replies)
        self._awaited.append(worker)

    def _receive(self) -> Reply:
        due = self._early[self._awaited[0]]
        deadline = time.monotonic() + self._timeout
        while not due:
            try:
                reply = self._replies.get(timeout=max(0, deadline - time.monotonic()) if self._timeout else None)
            except queue.Empty:
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds") from None
            if not self._in_order:
                return reply
            self._early[reply.worker].append(reply)
        return due.popleft()

    def __next__(self) -> Any:
        while self._awaited:
            worker, batch, error = self._receive()
            self._awaited.remove(worker)
            if self._is_stream and isinstance(error, StopIteration):
                continue
            self._request(worker)
            if error is None:
                return batch
            try:
                raise error
            finally:
                del error  # Or the traceback and this frame form a cycle that keeps the workers alive.
        if not self._is_persistent:
            self._dismiss()
        raise StopIteration
