"""Worker threads behave like PyTorch's worker processes, and always end."""

import json
import subprocess
import sys
import threading
import time

import pytest

import jtensor
from jtensor.utils.data import DataLoader, Subset, get_worker_info

# PyTorch forks its workers, which is unsafe once JAX runs, so it gets a process of its own.
PROGRAM = """
class Noisy(lib.utils.data.Dataset):
    def __len__(self):
        return 11

    def __getitem__(self, index):
        info = lib.utils.data.get_worker_info()
        return index, info.id, info.num_workers, info.seed % 2**32, lib.rand(())

class Uneven(lib.utils.data.IterableDataset):
    def __iter__(self):
        worker = lib.utils.data.get_worker_info().id
        return ((worker, index) for index in range([7, 1, 4][worker]))

results = []
for dataset, settings in [
    (Noisy(), dict(shuffle=True)),
    (Noisy(), dict(shuffle=True, persistent_workers=True, prefetch_factor=1)),
    (Noisy(), dict(shuffle=True, generator=lib.Generator().manual_seed(5), multiprocessing_context="fork")),
    (Uneven(), dict(persistent_workers=True)),
    (Uneven(), dict(drop_last=True)),
]:
    lib.manual_seed(1)
    loader = lib.utils.data.DataLoader(dataset, 2, num_workers=3, **settings)
    next(iter(loader))
    epochs = [[[column.tolist() for column in batch] for batch in loader] for _ in range(2)]
    results.append([epochs, lib.rand(()).item()])
"""


class Computed:
    def __init__(self, function, size=6):
        self.function, self.size = function, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.function(index)


def assert_workers_end():
    for thread in threading.enumerate():
        if thread.name.startswith("DataLoader worker"):
            thread.join(5)
            assert not thread.is_alive()


def test_batches_and_seeds_are_pytorchs():
    script = f"import json, torch as lib\n{PROGRAM}\nprint(json.dumps(results))"
    expected = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, timeout=120).stdout
    scope = {"lib": jtensor}
    exec(PROGRAM, scope)
    assert scope["results"] == json.loads(expected)


@pytest.mark.parametrize(("in_order", "first"), [(True, 0), (False, 1)])
def test_slow_first_batch(in_order, first):
    release = threading.Event()
    dataset = Computed(lambda index: (index or release.wait(0.2 if in_order else 5), index)[1])
    batches = iter(DataLoader(dataset, None, num_workers=2, in_order=in_order))
    assert next(batches) == first
    release.set()
    assert sorted([first, *batches]) == list(range(6))


def test_error_reaches_the_caller_and_loading_goes_on():
    batches = iter(DataLoader(Computed(lambda index: 12 // (index - 1)), None, num_workers=2))
    assert next(batches) == -12
    with pytest.raises(ZeroDivisionError, match="DataLoader worker 1"):
        next(batches)
    assert list(batches) == [12, 6, 4, 3]
    assert_workers_end()


def test_failed_start_and_exit_are_errors():
    with pytest.raises(KeyError):
        list(DataLoader(range(4), num_workers=2, worker_init_fn={}.__getitem__))
    with pytest.raises(RuntimeError, match="exited unexpectedly"):
        list(DataLoader(Computed(sys.exit), num_workers=1))
    assert_workers_end()


def test_timeout():
    release = threading.Event()
    with pytest.raises(RuntimeError, match="timed out"):
        list(DataLoader(Computed(lambda index: release.wait(5)), num_workers=1, timeout=0.05))
    release.set()
    assert_workers_end()


@pytest.mark.parametrize("persistent", [False, True])
def test_dropping_the_iterator_ends_the_threads(persistent):
    loader = DataLoader(
        Computed(lambda index: time.sleep(0.01) or index, 1000), num_workers=2, persistent_workers=persistent
    )
    assert next(iter(loader)).tolist() == [0]
    del loader
    assert_workers_end()


def test_each_worker_has_its_own_dataset():
    closed = []

    class Tagged(Computed):
        def __getitem__(self, index):
            return self.tag

        def __getattr__(self, name):
            return getattr(self.function, name)

        def __del__(self):
            closed.append(True)

    def initialize(worker):
        get_worker_info().dataset.dataset.tag = worker

    dataset = Tagged(None)
    assert list(DataLoader(Subset(dataset, range(4)), None, num_workers=2, worker_init_fn=initialize)) == [0, 1, 0, 1]
    assert_workers_end()
    assert not hasattr(dataset, "tag")
    assert not closed
    assert get_worker_info() is None
