"""What each process of a job runs. `python peer_programs.py LIBRARY PROGRAM` prints its findings as JSON."""

import contextlib
import gc
import importlib
import json
import os
import sys
import time
import warnings
from datetime import timedelta


def collectives(torch, dist, rank):
    found = {"about": [dist.get_rank(), dist.get_world_size(), dist.get_backend(), dist.is_initialized()]}

    def own(dtype=torch.float32):
        return (torch.tensor([[0, 2, 3], [4, 5, 6]]) * (1 + 2 * rank) + rank).to(dtype)

    def note(name, collective, tensor, *args, **kwargs):
        collective(tensor, *args, **kwargs)
        found[name] = repr(tensor)

    for op in ("SUM", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR"):
        note(op, dist.all_reduce, own(torch.int64) + 2**40 * rank, getattr(dist.ReduceOp, op))
    for dtype in (torch.float64, torch.bfloat16, torch.float16, torch.complex64, torch.uint8):
        note(f"sum of {dtype}", dist.all_reduce, own(dtype))
    note("bool", dist.all_reduce, own(torch.bool), dist.ReduceOp.MIN)
    note("scalar", dist.all_reduce, torch.tensor(1.5 + rank, requires_grad=True))
    note("broadcast", dist.broadcast, torch.tensor([-0.0, torch.nan, -torch.inf, rank]), 1)
    note("all_gather", dist.all_gather, [torch.zeros(2, 3), torch.zeros(2, 3)], own())
    note("all_gather_into_tensor", dist.all_gather_into_tensor, torch.zeros(4, 3), own())
    note("scatter", dist.scatter, torch.zeros(3), list(own()) if rank else None, 1)
    note("reduce_scatter", dist.reduce_scatter, torch.zeros(3), list(own()))
    note("reduce_scatter_tensor", dist.reduce_scatter_tensor, torch.zeros(1, 3), own())
    note("all_gather_object", dist.all_gather_object, [None, None], {"text": "x" * 3000 * rank, "tensor": own()})
    note("broadcast_object_list", dist.broadcast_object_list, [rank, "a" * rank], 1)
    gathered, reduced, whole = None if rank else [torch.zeros(2, 3), torch.zeros(2, 3)], own(), own()
    dist.gather(own(), gathered)
    dist.reduce(reduced, 0)
    dist.all_reduce(whole[1], async_op=True).wait()
    dist.barrier()
    return found | {"rooted": None if rank else repr([gathered, reduced]), "view": repr(whole)}


def train(torch, wrap, rows):
    """Take three steps of two accumulated batches each, and return the parameters."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))
    model.unused = torch.nn.Parameter(torch.ones(2))
    data, wrapped = torch.randn(3, 2, 8, 6)[:, :, rows], wrap(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.1)
    for batches in data:
        optimizer.zero_grad()
        for index, batch in enumerate(batches):
            with contextlib.nullcontext() if index or wrapped is model else wrapped.no_sync():
                torch.nn.functional.mse_loss(wrapped(batch[:, :4]), batch[:, 4:]).backward()
        optimizer.step()
    return [value for each in model.parameters() for value in each.flatten().tolist()]


def training(torch, dist, rank):
    def wrap(model):
        model[0].weight.data += rank  # rank 0's values must win
        return torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)

    class Branches(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.heads = torch.nn.BatchNorm1d(2), torch.nn.ModuleList(torch.nn.Linear(2, 1) for _ in "abc")

        def forward(self, x):
            return self.heads[rank](self.norm(x))

    parameters = train(torch, wrap, slice(rank, None, 2))
    model = torch.nn.parallel.DistributedDataParallel(Branches(), find_unused_parameters=True)
    for _ in range(2):
        model(torch.randn(4, 2) + rank).square().mean().backward()
    grads = [each.grad for each in model.parameters()]
    tensors = [each for each in [*grads, *model.buffers()] if each is not None]
    return {
        "parameters": parameters,
        "branches": [value for each in tensors for value in each.flatten().tolist()],
        "names": [list(model.state_dict()), [each is None for each in grads]],
    }


def messages(torch, dist, rank):
    size = dist.get_world_size()
    after, before, found = (rank + 1) % size, (rank - 1) % size, {}
    own = (torch.arange(6.0) + 10 * rank).view(2, 3)
    for name, is_batch in (("ring", False), ("batch", True)):
        first, second = torch.zeros(2, 3), torch.zeros(2, dtype=torch.int64)
        calls = [(dist.isend, own, after), (dist.isend, own[0, :2].long(), after)]
        calls += [(dist.irecv, first, before), (dist.irecv, second, before)]
        works = (
            dist.batch_isend_irecv([dist.P2POp(*each) for each in calls])
            if is_batch
            else [op(*rest) for op, *rest in calls]
        )
        for work in works:
            work.wait()
        found[name] = [first.tolist(), second.tolist()]
    if rank == 0:
        dist.send(own.bfloat16(), size - 1)
    elif rank == size - 1:
        found["sender"] = [dist.recv(received := torch.zeros(6, dtype=torch.bfloat16), 0), received.tolist()]
    dist.all_to_all_single(even := torch.zeros(2 * size), torch.arange(2.0 * size) + 10 * rank)
    sent, expected = [rank + other for other in range(size)], [other + rank for other in range(size)]
    dist.all_to_all_single(
        uneven := torch.zeros(sum(expected), 2), torch.arange(2.0 * sum(sent)).view(-1, 2), expected, sent
    )
    return found | {"all to all": [even.tolist(), uneven.tolist()]}


def subgroups(torch, dist, rank):
    pair, x, everyone = dist.new_group([2, 1]), torch.tensor([1.0, 2.0]) * (rank + 1), [None] * 2
    found = [dist.get_rank(pair), dist.get_world_size(pair)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dist.all_reduce(x, group=pair)
    found += [x.tolist(), len(caught)]
    if rank:
        dist.broadcast(y := torch.tensor(rank), 2, pair)
        dist.all_gather_object(everyone, rank, pair)
        torch.manual_seed(rank)
        model = torch.nn.Linear(2, 1)
        torch.nn.init.constant_(model.weight, rank)
        torch.nn.parallel.DistributedDataParallel(model, process_group=pair)(x * rank).sum().backward()
        found += [y.item(), dist.get_process_group_ranks(pair), dist.get_global_rank(pair, 0), everyone]
        found += [model.weight.tolist(), model.weight.grad.tolist()]
    alone, _ = dist.new_subgroups(1)
    dist.all_reduce(x, group=alone)
    dist.destroy_process_group(pair)
    dist.all_reduce(x)
    return found + [x.tolist(), dist.get_world_size(alone)]


def any_sender(torch, dist, rank):
    if rank:
        return dist.send(torch.tensor([rank, 7]), 0, tag=rank)
    return [[dist.recv(x := torch.zeros(2, dtype=torch.int64), tag=tag), x.tolist()] for tag in (2, 1)]


def among_three(torch, dist, rank):
    found = {"messages": messages(torch, dist, rank), "subgroups": subgroups(torch, dist, rank)}
    return found | {"any sender": any_sender(torch, dist, rank) if dist.get_backend() == "gloo" else None}


def normalize(torch, layer, rows):
    """Return the results and the input's gradient for some rows of a batch, and then the layer's state."""
    x, weights = (torch.arange(120.0).double().mul(factor).sin().view(5, 3, 8)[rows] + 2 for factor in (1.0, 0.3))
    result = layer(x.requires_grad_())
    (result * weights).sum().backward()
    return [each.flatten().tolist() for each in (result, x.grad, layer.weight.grad, *layer.buffers())]


def everything(torch, dist, rank):
    return {"collectives": collectives(torch, dist, rank), **training(torch, dist, rank)}


def statistics(torch, dist, rank):
    return {"normalized": normalize(torch, torch.nn.SyncBatchNorm(3).double(), slice(2, 5) if rank else slice(2))}


def _failure_of(collective):
    start = time.monotonic()
    try:
        collective()
    except RuntimeError as error:
        return [str(error), time.monotonic() - start]


def failures(torch, dist, rank):
    """Rank 0 first sends too little, then is late for a collective, and then dies."""
    mismatched = _failure_of(lambda: dist.all_reduce(torch.ones(1 + rank)))
    dist.destroy_process_group()
    dist.init_process_group("gloo", timeout=timedelta(seconds=5))
    time.sleep(0 if rank else 6)  # had it left the group, the other would know at once
    found = {"stalled": _failure_of(dist.barrier), "afterwards": _failure_of(dist.barrier)} if rank else {}
    dist.destroy_process_group()
    dist.init_process_group("gloo", timeout=timedelta(seconds=60))
    if not rank:
        print("{}", flush=True)
        os._exit(0)
    return found | {"mismatched": mismatched, "dead": _failure_of(lambda: dist.all_reduce(torch.ones(3)))}


def raise_in_one(rank, port, tensor):
    import jtensor.distributed as dist

    dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", timedelta(seconds=60), world_size=2, rank=rank)
    dist.all_reduce(tensor)
    if rank:
        raise KeyError(f"the sum is {tensor.tolist()}")
    dist.barrier()


def on_gpus(program):
    """Join as scripts for NCCL do, and note the largest row that goes by the host's link."""
    import jax

    import jtensor as torch
    from jtensor.distributed import _link

    rank, on_host, run = int(os.environ["RANK"]), [], _link.Link.run

    def noting(link, how, row):
        on_host.append(0 if isinstance(row, jax.Array) or row.dtype.kind != "f" else row.size)
        return run(link, how, row)

    _link.Link.run = noting
    assert torch.cuda.is_available() and torch.cuda.device_count() > rank
    torch.manual_seed(0)
    torch.cuda.set_device(rank)
    if os.environ.get("EARLY_RANK") == str(rank):
        torch.ones(3, device="cuda").sum().item()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.distributed.init_process_group("nccl", timeout=timedelta(seconds=90))
    with torch.device("cuda"):
        found = {name: globals()[name](torch, torch.distributed, rank) for name in program.split(",")}
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    found |= {"warnings": [str(each.message) for each in caught], "processes": jax.process_count()}
    os.write(1, (json.dumps(found | {"floats on host": max(on_host)}) + "\n").encode())


def outlasting(rank, port):
    """Rank 0 finishes first, and has the coordinator."""
    import jtensor as torch

    torch.distributed.init_process_group("nccl", f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
    torch.distributed.all_reduce(x := torch.ones(2, device=rank))
    time.sleep(2 * rank)
    assert (x * x).tolist() == [4, 4]
    if os.environ.get("FAILING_RANK") == str(rank):
        raise KeyError(f"rank {rank} fails")
    if os.environ.get("FAILING_RANK"):
        torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    gc.collect()
    time.sleep(2 * rank)


def main(library, program):
    if library == "nccl":
        return on_gpus(program)
    torch = importlib.import_module(library)
    torch.manual_seed(0)
    torch.cuda.is_available()
    early = torch.linalg.inv(torch.eye(3) * 2)  # scripts start JAX before they join a group
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=60))
    found = globals()[program](torch, torch.distributed, torch.distributed.get_rank())
    torch.distributed.destroy_process_group()
    os.write(1, (json.dumps(found | {"early": (early @ early).sum().item()}) + "\n").encode())
    if library == "torch":  # its Gloo threads sometimes abort the interpreter's shutdown
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
