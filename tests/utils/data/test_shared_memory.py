"""Tensors in memory that several processes share."""

import multiprocessing
import os
import pickle
import sys
from multiprocessing.reduction import ForkingPickler

import pytest
from oracle import matches_pytorch

import jtensor

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the tests fork"),
    pytest.mark.filterwarnings("ignore:os.fork"),
]
FORK = multiprocessing.get_context("fork")


def run_all(target, *argument_lists, context=FORK):
    processes = [context.Process(target=target, args=arguments) for arguments in argument_lists]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
        process.kill()
    assert [process.exitcode for process in processes] == [0] * len(processes)


@matches_pytorch
def test_what_is_shared(torch):
    whole = torch.arange(6.0).view(2, 3).t().clone()
    row, array = whole[1], whole.numpy()
    before = whole.is_shared()
    same = row.share_memory_() is row
    row.mul_(2)
    others = [torch.tensor(3), torch.ones(2, dtype=torch.bfloat16), torch.tensor([1j]), torch.empty(0)]
    others = [each.share_memory_().add_(1) for each in others]
    storage = torch.ones(2).untyped_storage().share_memory_()
    copies = [whole.clone(), whole + 1, pickle.loads(pickle.dumps(whole))]
    flags = [each.is_shared() for each in (whole, whole.detach(), storage, *others, *copies)]
    del array
    return before, same, flags, whole, whole.stride(), others


@matches_pytorch
def test_size_of_a_storage_counts_its_data(torch):
    return 4000 <= sys.getsizeof(torch.zeros(1000).untyped_storage()) < 4200


@matches_pytorch
def test_sending_shares_a_tensor_and_keeps_its_views(torch):
    sent = torch.arange(6.0).view(2, 3)
    weight = torch.nn.Parameter(torch.ones(2))
    column, copied = pickle.loads(ForkingPickler.dumps((sent[:, 1], weight)))
    column.zero_()
    copied.data.add_(1)
    return (
        sent,
        sent.is_shared(),
        column.stride(),
        weight,
        type(copied).__name__,
        copied.requires_grad,
    )


def add_one(tensor, inbox, outbox):
    tensor[0] += 1
    inbox.get(timeout=60).add_(1)
    outbox.put(jtensor.arange(3) * 2)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_arguments_and_queues_share_and_a_result_outlives_its_sender(method):
    context = jtensor.multiprocessing.get_context(method)
    argument, queued = jtensor.zeros(2).share_memory_(), jtensor.zeros(2, 2)
    inbox, outbox = context.Queue(), context.Queue()
    inbox.put(queued[1])
    while not queued.is_shared():
        os.sched_yield()
    run_all(add_one, (argument, inbox, outbox), context=context)
    assert argument.tolist() == [1, 0] and queued.tolist() == [[0, 0], [1, 1]]
    assert outbox.get(timeout=60).tolist() == [0, 2, 4]


@pytest.mark.parametrize("optimizer", [jtensor.optim.SGD, jtensor.optim.Adam])
def test_hogwild(optimizer, mode):
    jtensor.manual_seed(0)
    model, x = jtensor.nn.Linear(4, 1), jtensor.randn(64, 4)
    y = x.sum(1, keepdim=True)
    model.share_memory()

    def train():
        steps = optimizer(model.parameters(), lr=0.05)
        for _ in range(100):
            steps.zero_grad()
            jtensor.nn.functional.mse_loss(model(x), y).backward()
            steps.step()

    assert jtensor.nn.functional.mse_loss(model(x), y) > 1
    run_all(train, (), ())
    assert jtensor.nn.functional.mse_loss(model(x), y) < 0.01


@pytest.mark.parametrize("way", ["index", "optimizer"])
def test_writes_to_different_rows_are_never_lost(way):
    table = jtensor.zeros(2, 50_000).share_memory_()

    def count(row):
        index, steps = jtensor.tensor([row]), jtensor.optim.SGD([table], lr=1)
        table.grad = jtensor.zeros_like(table).index_fill_(0, index, -1)
        for _ in range(300):
            if way == "index":
                table[index] += 1
            else:
                steps.step()

    run_all(count, (0,), (1,))
    assert table.unique().tolist() == [300]


def test_sending_many_tensors_leaves_files_to_open():
    def exchange():
        import resource

        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        with pytest.warns(UserWarning, match="too many files"):
            kept = [pickle.loads(ForkingPickler.dumps(jtensor.tensor([index]))) for index in range(200)]
        assert jtensor.cat(kept).tolist() == list(range(200))

    run_all(exchange, ())


def test_the_file_system_strategy_lifts_the_limit_on_files():
    def share():
        import resource

        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 512))
        jtensor.multiprocessing.set_sharing_strategy("file_system")
        kept = [jtensor.ones(1).share_memory_() for _ in range(200)]
        assert all(each.is_shared() for each in kept)

    run_all(share, ())


@matches_pytorch
def test_a_module_shares_its_gradients_and_buffers(torch):
    model = torch.nn.BatchNorm1d(2)
    model(torch.randn(3, 2)).sum().backward()
    return [each.is_shared() for each in (model.share_memory().weight, model.weight.grad, model.running_mean)]
