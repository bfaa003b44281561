"""What each process of a job runs. `python peer_programs.py LIBRARY PROGRAM` prints its findings as JSON."""

import contextlib
import importlib
import json
import os
import sys
import time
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


def everything(torch, dist, rank):
    return {"collectives": collectives(torch, dist, rank), **training(torch, dist, rank)}


def _failure_of(collective):
    start = time.monotonic()
    try:
        collective()
    except RuntimeError as error:
        return [str(error), time.monotonic() - start]


def failures(torch, dist, rank):
    """Rank 0 first sends too little, then misses a collective, and then dies."""
    mismatched = _failure_of(lambda: dist.all_reduce(torch.ones(1 + rank)))
    dist.destroy_process_group()
    dist.init_process_group("gloo", timeout=timedelta(seconds=5))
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


def main(library, program):
    torch = importlib.import_module(library)
    torch.manual_seed(0)
    torch.cuda.is_available()
    early = torch.linalg.inv(torch.eye(3) * 2)  # scripts start JAX before they join a group
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=60))
    found = globals()[program](torch, torch.distributed, torch.distributed.get_rank())
    torch.distributed.destroy_process_group()
    os.write(1, (json.dumps(found | {"early": (early @ early).sum().item()}) + "\n").encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
