"""Datasets, samplers and collation give PyTorch's batches for a seed."""

import collections
import inspect
import types

import numpy as np
import pytest
import torch

import jtensor

Pair = collections.namedtuple("Pair", "left right")


def plain(value):
    """Describe nested tensors so that two libraries' results compare with `==`, container types included."""
    if isinstance(value, jtensor.Tensor | torch.Tensor):
        return str(value.dtype).split(".")[-1], tuple(value.shape), value.tolist()
    if isinstance(value, collections.abc.Mapping):
        return type(value), {key: plain(item) for key, item in value.items()}
    return (type(value), [plain(item) for item in value]) if isinstance(value, list | tuple) else value


def assert_same(program):
    def run(lib):
        lib.manual_seed(3)
        return plain([program(lib, lib.utils.data), lib.randint(1000, (3,))])

    assert run(jtensor) == run(torch)


def table(lib):
    return lib.utils.data.TensorDataset(lib.arange(22.0).reshape(2, 11).T, lib.arange(11))


@pytest.mark.parametrize(
    "settings",
    [
        lambda lib, data: {},
        lambda lib, data: {"batch_size": 4, "shuffle": True},
        lambda lib, data: {
            "batch_size": 4,
            "shuffle": True,
            "drop_last": True,
            "generator": lib.Generator().manual_seed(1),
        },
        lambda lib, data: {"batch_size": None, "shuffle": True},
        lambda lib, data: {"batch_size": 3, "collate_fn": tuple},
        lambda lib, data: {"batch_sampler": [[3, -1], (0, 2), [np.int64(5)]]},
        lambda lib, data: {"batch_size": 8, "sampler": data.RandomSampler(range(11), True, 40)},
        lambda lib, data: {"batch_size": 8, "sampler": data.RandomSampler(range(11), num_samples=25)},
        lambda lib, data: {"batch_size": 2, "sampler": data.SubsetRandomSampler(lib.tensor([1, 5, 7]))},
        lambda lib, data: {"batch_size": 4, "sampler": data.WeightedRandomSampler(range(11), 9)},
        lambda lib, data: {"batch_size": 4, "sampler": data.WeightedRandomSampler(range(11), 5, False)},
        lambda lib, data: {"batch_size": None, "sampler": data.BatchSampler(data.RandomSampler(range(11)), 4, False)},
    ],
)
def test_two_epochs(settings):
    def program(lib, data):
        loader = data.DataLoader(table(lib), **settings(lib, data))
        return len(loader), [(batch, lib.randint(9, ())) for batch in loader], list(loader)

    assert_same(program)


@pytest.mark.parametrize(
    "dataset",
    [
        lambda lib, data: data.random_split(table(lib), [0.5, 0.3, 0.2])[0],
        lambda lib, data: data.random_split(
            data.Subset(table(lib), range(1, 9)), [5, 3], lib.Generator().manual_seed(0)
        )[1],
        lambda lib, data: data.Subset(table(lib), lib.tensor([9, 2, 4, 1])),
        lambda lib, data: data.Subset(table(lib), np.array([9, 2, 4, 1])),
        lambda lib, data: table(lib) + data.Subset(table(lib), [3]),
        lambda lib, data: data.StackDataset(table(lib), range(11)),
        lambda lib, data: data.StackDataset(row=data.Subset(table(lib), [1, 2]), name="ab"),
    ],
)
def test_composed_datasets(dataset):
    def program(lib, data):
        built = dataset(lib, data)
        return len(built), built[-1], list(data.DataLoader(built, 3, shuffle=True))

    assert_same(program)


def test_tensor_dataset_is_read_a_batch_at_a_time(monkeypatch):
    data = jtensor.utils.data
    monkeypatch.delattr(data.TensorDataset, "__getitem__")
    rows, labels = next(iter(data.DataLoader(data.Subset(table(jtensor), [4, 2]), 2)))
    assert (rows.tolist(), labels.tolist()) == ([[4, 15], [2, 13]], [4, 2])
    assert rows.is_contiguous()


@pytest.mark.parametrize("base", ["TensorDataset", "Subset"])
def test_overridden_getitem_is_honoured(base):
    class Constant(getattr(jtensor.utils.data, base)):
        def __getitem__(self, index):
            return 7

    dataset = Constant(jtensor.zeros(2)) if base == "TensorDataset" else Constant(table(jtensor), [0, 1])
    assert next(iter(jtensor.utils.data.DataLoader(dataset, 2))).tolist() == [7, 7]


@pytest.mark.parametrize("size", [2, 10])
@pytest.mark.parametrize("settings", [{}, {"drop_last": True, "seed": 4}, {"shuffle": False}])
def test_distributed_sampler(size, settings):
    def program(lib, data):
        samplers = [data.DistributedSampler(range(size), 7, rank, **settings) for rank in range(7)]
        for sampler in samplers:
            sampler.set_epoch(2)
        return [(len(sampler), list(sampler)) for sampler in samplers]

    assert_same(program)


@pytest.mark.parametrize(
    "sample",
    [
        1,
        1.5,
        True,
        "a",
        b"a",
        np.float32(2),
        np.float64(2),
        np.uint8(2),
        np.bool_(True),
        np.str_("a"),
        np.array(2),
        np.arange(6).reshape(2, 3).T,
        (1, "a"),
        [1.0, [2]],
        range(2),
        Pair(1, np.ones(2)),
        collections.OrderedDict(a=(1, 2)),
        collections.defaultdict(list, a=1),
        types.MappingProxyType({"a": 1}),
    ],
    ids=repr,
)
def test_collate_and_convert(sample):
    assert_same(lambda lib, data: (data.default_collate([sample, sample]), data.default_convert(sample)))


@pytest.mark.parametrize("lib", [jtensor, torch])
@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda data: data.default_collate([None]), TypeError),
        (lambda data: data.default_collate([np.array(["a"])]), TypeError),
        (lambda data: data.default_collate([[1], [1, 2]]), RuntimeError),
        (lambda data: data.default_collate([np.ones(1), np.ones(2)]), RuntimeError),
        (lambda data: data.random_split(range(4), [1, 2]), ValueError),
        (lambda data: data.DataLoader([], shuffle=True), ValueError),
        (lambda data: data.DataLoader([1], 0), ValueError),
        (lambda data: data.DataLoader([1], sampler=[0], shuffle=True), ValueError),
        (lambda data: data.DataLoader([1], 2, batch_sampler=[[0]]), ValueError),
        (lambda data: data.DataLoader([1], None, drop_last=True), ValueError),
        (lambda data: data.DataLoader([1], num_workers=-1), ValueError),
        (lambda data: data.DataLoader([1], prefetch_factor=2), ValueError),
        (lambda data: data.DataLoader([1], persistent_workers=True), ValueError),
        (lambda data: data.DataLoader(data.ChainDataset([]), shuffle=True), ValueError),
        (lambda data: setattr(data.DataLoader([1]), "batch_size", 2), ValueError),
        (lambda data: data.DistributedSampler([1], 2, 2), ValueError),
    ],
)
def test_mistakes(lib, mistake, error):
    with pytest.raises(error):
        mistake(lib.utils.data)


@pytest.mark.parametrize("name", sorted(set(jtensor.utils.data.__all__) - {"random_split"}))
def test_signature(name):
    def describe(lib):
        signature = inspect.signature(getattr(lib.utils.data, name))
        return [(p.name, p.kind, p.default) for p in signature.parameters.values()]

    assert describe(jtensor) == describe(torch)
