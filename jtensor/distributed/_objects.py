"""Collectives on Python objects. They unpickle what peers send, so peers must be trusted."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np

from jtensor._core.storage.access import from_host, host_array
from jtensor._tensor import Tensor
from jtensor.distributed._collectives import Group, root_of
from jtensor.distributed._group import for_members, peers_of
from jtensor.distributed._peers import Peers

SMALLEST_MESSAGE = 2**10


def _padded(peers: Peers, data: bytes) -> Tensor:
    """Round the length up to a power of two, as each length is compiled. Unpickling ignores what follows a pickle."""
    (longest,) = max(peers.gather_numbers(len(data)))
    return from_host(np.frombuffer(data.ljust(max(1 << longest.bit_length(), SMALLEST_MESSAGE), b"\0"), np.uint8))


@for_members
def all_gather_object(object_list: list[Any], obj: Any, group: Group = None) -> None:
    """Fill `object_list` with everyone's `obj`, by rank."""
    peers = peers_of(group)
    for rank, row in enumerate(host_array(peers.gather(_padded(peers, pickle.dumps(obj))))):
        object_list[rank] = pickle.loads(row.tobytes())


@for_members
def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
) -> None:
    """Fill the `object_gather_list` of process `dst` with everyone's `obj`."""
    peers = peers_of(group)
    if (root_of(peers, dst, group_dst, 0) == peers.rank) != bool(object_gather_list):
        raise ValueError("object_gather_list must be specified on the destination rank, and on no other")
    all_gather_object(object_gather_list or [None] * peers.size, obj, group)


@for_members
def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """Overwrite the items of `object_list` with those of process `src`. No `device` is needed on the way."""
    peers = peers_of(group)
    source = root_of(peers, src, group_src, 0)
    data = pickle.dumps(list(object_list)) if peers.rank == source else b""
    message = host_array(peers.broadcast(_padded(peers, data), source))
    if peers.rank != source:
        received = pickle.loads(message.tobytes())
        if len(received) != len(object_list):
            raise ValueError(f"object_list has {len(object_list)} items here, and {len(received)} on rank {source}")
        object_list[:] = received
