"""Collectives on tensors. Every process must call the same ones in the same order, with the same shapes."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from jtensor._core.storage.access import from_host, host_array
from jtensor._tensor import Tensor
from jtensor.distributed._group import ProcessGroup, world
from jtensor.distributed._peers import Peers

Group = ProcessGroup | None


class ReduceOp(enum.Enum):
    """The ways to combine the processes' tensors."""

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR = range(8)


ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]  # in PyTorch, the class of the members

_BITWISE: dict[ReduceOp, Any] = {
    ReduceOp.BAND: np.bitwise_and,
    ReduceOp.BOR: np.bitwise_or,
    ReduceOp.BXOR: np.bitwise_xor,
}


class Work:
    """The handle that `async_op=True` returns. The collective has already finished."""

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True


def _handle(async_op: bool) -> Work | None:
    return Work() if async_op else None


def root_of(peers: Peers, rank: int | None, group_rank: int | None, default: int | None = None) -> int:
    """Return the rank that `src` or `dst` names, or its `group_` form."""
    if rank is not None and group_rank is not None:
        raise ValueError("Can't specify both group_rank and global_rank")
    root = next((each for each in (rank, group_rank) if each is not None), default)
    if root is None or not 0 <= root < peers.size:
        raise ValueError(f"the source or destination must be a rank below {peers.size}, not {root}")
    return root


def _values(tensor: Tensor) -> np.ndarray:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"a collective takes tensors, not {type(tensor).__name__}")
    return np.asarray(host_array(tensor))


def _fill(tensor: Tensor, values: np.ndarray) -> None:
    """Write past the tape and the version counter, as PyTorch's collectives do."""
    tensor.data.copy_(from_host(np.array(values).reshape(tensor.shape)))


def _check_list(name: str, tensors: Sequence[Tensor] | None, like: Tensor, peers: Peers) -> Sequence[Tensor]:
    if tensors is None or len(tensors) != peers.size:
        raise ValueError(f"{name} must hold one tensor for each of the {peers.size} processes")
    if any(each.dtype is not like.dtype or each.numel() != like.numel() for each in tensors):
        raise ValueError(f"every tensor of {name} must have the dtype {like.dtype} and the size {list(like.shape)}")
    return tensors


def _check_whole(whole: Tensor, part: Tensor, peers: Peers) -> None:
    if whole.dtype is not part.dtype or whole.numel() != peers.size * part.numel():
        raise RuntimeError(
            f"a {whole.dtype} tensor of size {list(whole.shape)} is not made of {peers.size} {part.dtype} tensors of "
            f"size {list(part.shape)}"
        )


def _reduced(peers: Peers, values: np.ndarray, op: ReduceOp) -> np.ndarray:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"op must be a ReduceOp, not {op!r}")
    kind = values.dtype.kind
    if op in _BITWISE:  # XLA has no such collective
        if kind not in "biu":
            raise RuntimeError(f"Cannot use {op} with non-integral dtype")
        return _BITWISE[op].reduce(peers.gather(values), dtype=values.dtype)
    if kind == "c" and op not in (ReduceOp.SUM, ReduceOp.AVG):
        raise ValueError(f"{op} is not supported on complex tensors")
    if op is ReduceOp.AVG:
        if kind in "biu":
            raise RuntimeError("Cannot use ReduceOp.AVG with an integral dtype")
        return (peers.reduce("sum", values) / peers.size).astype(values.dtype)
    if kind == "b":
        return peers.reduce("max" if op in (ReduceOp.SUM, ReduceOp.MAX) else "min", values.view(np.uint8)).astype(bool)
    if kind not in "iu" and op in (ReduceOp.MIN, ReduceOp.MAX):  # Gloo's would drop a NaN, or not, by its rank
        return getattr(np, op.name.lower())(peers.gather(values), axis=0)
    return peers.reduce(op.name.lower(), values)


def barrier(group: Group = None, async_op: bool = False, device_ids: Sequence[int] | None = None) -> Work | None:
    """Wait until every process has come this far. No device takes part, whatever `device_ids` names."""
    world(group)._peers.barrier()
    return _handle(async_op)


def broadcast(
    tensor: Tensor, src: int | None = None, group: Group = None, async_op: bool = False, group_src: int | None = None
) -> Work | None:
    """Overwrite `tensor` with that of process `src`."""
    peers = world(group)._peers
    _fill(tensor, peers.broadcast(_values(tensor), root_of(peers, src, group_src)))
    return _handle(async_op)


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False) -> Work | None:
    """Overwrite `tensor` with the combination of everyone's."""
    _fill(tensor, _reduced(world(group)._peers, _values(tensor), op))
    return _handle(async_op)


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Overwrite the `tensor` of process `dst` with the combination of everyone's."""
    peers = world(group)._peers
    receives = root_of(peers, dst, group_dst) == peers.rank
    result = _reduced(peers, _values(tensor), op)
    if receives:
        _fill(tensor, result)
    return _handle(async_op)


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Fill `tensor_list` with everyone's `tensor`, by rank."""
    peers = world(group)._peers
    for target, values in zip(_check_list("tensor_list", tensor_list, tensor, peers), peers.gather(_values(tensor))):
        _fill(target, values)
    return _handle(async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Fill `output_tensor` with everyone's `input_tensor`, joined or stacked along the first dimension."""
    peers = world(group)._peers
    _check_whole(output_tensor, input_tensor, peers)
    _fill(output_tensor, peers.gather(_values(input_tensor)))
    return _handle(async_op)


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Fill the `gather_list` of process `dst` with everyone's `tensor`."""
    peers = world(group)._peers
    if root_of(peers, dst, group_dst, 0) == peers.rank:
        return all_gather(_check_list("gather_list", gather_list, tensor, peers), tensor, group, async_op)
    if gather_list:
        raise ValueError("Argument ``gather_list`` must NOT be specified on non-destination ranks.")
    peers.gather(_values(tensor))
    return _handle(async_op)


def _stacked(tensors: Sequence[Tensor]) -> np.ndarray:
    return np.stack([_values(each).ravel() for each in tensors])


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Overwrite `tensor` with this rank's item of the `scatter_list` of process `src`."""
    peers = world(group)._peers
    source = root_of(peers, src, group_src, 0)
    if source == peers.rank:
        rows = _stacked(_check_list("scatter_list", scatter_list, tensor, peers))
    elif scatter_list:
        raise ValueError("Argument ``scatter_list`` must NOT be specified on non-source ranks.")
    else:
        rows = np.empty((peers.size, tensor.numel()), tensor.dtype._numpy)
    _fill(tensor, peers.broadcast(rows, source)[peers.rank])
    return _handle(async_op)


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """Overwrite `output` with the combination of this rank's item of everyone's `input_list`."""
    peers = world(group)._peers
    _fill(output, _reduced(peers, _stacked(_check_list("input_list", input_list, output, peers)), op)[peers.rank])
    return _handle(async_op)


def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Work | None:
    """Overwrite `output` with the combination of this rank's share of everyone's `input`."""
    peers = world(group)._peers
    _check_whole(input, output, peers)
    _fill(output, _reduced(peers, _values(input).reshape(peers.size, output.numel()), op)[peers.rank])
    return _handle(async_op)
