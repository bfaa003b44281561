"""Several processes that work together, through XLA's collectives."""

import typing as _typing

from jtensor._core.api.exports import publish as _publish
from jtensor.distributed._collectives import (
    ReduceOp,
    Work,
    all_gather,
    all_gather_into_tensor,
    all_reduce,
    barrier,
    broadcast,
    gather,
    reduce,
    reduce_scatter,
    reduce_scatter_tensor,
    scatter,
)
from jtensor.distributed._group import (
    Backend,
    ProcessGroup,
    default_pg_timeout,
    destroy_process_group,
    get_backend,
    get_default_backend_for_device,
    get_process_group_ranks,
    get_rank,
    get_world_size,
    group,
    init_process_group,
    is_available,
    is_gloo_available,
    is_initialized,
    is_mpi_available,
    is_nccl_available,
    is_torchelastic_launched,
)
from jtensor.distributed._objects import all_gather_object, broadcast_object_list, gather_object
from jtensor.distributed._peers import DistBackendError, DistError, DistNetworkError


def _unsupported(name: str) -> _typing.Callable[..., _typing.NoReturn]:
    def refuse(*args: _typing.Any, **kwargs: _typing.Any) -> _typing.NoReturn:
        raise NotImplementedError(f"jtensor has no distributed.{name}: see docs/distributed.md for what it has")

    return refuse


new_group, new_subgroups = _unsupported("new_group"), _unsupported("new_subgroups")
send, recv, isend, irecv = map(_unsupported, ("send", "recv", "isend", "irecv"))
all_to_all, all_to_all_single = _unsupported("all_to_all"), _unsupported("all_to_all_single")

__all__ = [
    "Backend", "DistBackendError", "DistError", "DistNetworkError", "ProcessGroup", "ReduceOp", "Work", "all_gather",
    "all_gather_into_tensor", "all_gather_object", "all_reduce", "all_to_all", "all_to_all_single", "barrier",
    "broadcast", "broadcast_object_list", "default_pg_timeout", "destroy_process_group", "gather", "gather_object",
    "get_backend", "get_default_backend_for_device", "get_process_group_ranks", "get_rank", "get_world_size", "group",
    "init_process_group",
    "irecv", "is_available", "is_gloo_available", "is_initialized", "is_mpi_available", "is_nccl_available",
    "is_torchelastic_launched", "isend", "new_group", "new_subgroups", "recv", "reduce", "reduce_scatter",
    "reduce_scatter_tensor", "scatter", "send",
]  # fmt: skip

_publish(globals())
