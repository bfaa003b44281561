"""The process group: forming it, and asking about it."""

from __future__ import annotations

import os
import urllib.parse
import warnings
from datetime import timedelta
from typing import Any

from jtensor._engine import devices
from jtensor._types.device import device as Device
from jtensor.distributed._peers import Peers

default_pg_timeout = timedelta(minutes=30)

# torchrun's agent keeps MASTER_PORT for itself. The next port up is often another job's.
TORCHRUN_PORT_OFFSET = 1009


class Backend(str):
    """The names of backends."""

    GLOO, NCCL, MPI, UNDEFINED = "gloo", "nccl", "mpi", "undefined"


class ProcessGroup:
    """All the processes of a job."""

    def __init__(self, peers: Peers, backend: str) -> None:
        self._peers, self._backend = peers, backend

    def rank(self) -> int:
        return self._peers.rank

    def size(self) -> int:
        return self._peers.size


class group:
    """`group.WORLD` is the process group, or None while there is none."""

    WORLD: ProcessGroup | None = None


def world(given: ProcessGroup | None = None) -> ProcessGroup:
    """Return the group that a `group=` argument names."""
    if group.WORLD is None:
        raise ValueError("Default process group has not been initialized, please make sure to call init_process_group.")
    if given is not None and given is not group.WORLD:
        raise ValueError("Invalid process group specified")
    return group.WORLD


def _from_environment(name: str) -> str:
    if not os.environ.get(name):
        raise ValueError(f"env:// rendezvous: environment variable {name} expected, but not set")
    return os.environ[name]


def _meeting_place(init_method: str, rank: int, size: int) -> tuple[str, int, int, int]:
    """Return the coordinator's host and port, this process's rank, and the number of processes."""
    url = urllib.parse.urlparse(init_method)
    query = dict(urllib.parse.parse_qsl(url.query))
    rank = int(query.get("rank", -1)) if rank < 0 else rank
    size = int(query.get("world_size", -1)) if size < 0 else size
    if url.scheme == "env":
        rank = int(_from_environment("RANK")) if rank < 0 else rank
        size = int(_from_environment("WORLD_SIZE")) if size < 0 else size
        host, port = _from_environment("MASTER_ADDR"), int(_from_environment("MASTER_PORT"))
    elif url.scheme != "tcp":
        raise NotImplementedError(f"init_method must be 'env://' or 'tcp://host:port', not {init_method!r}")
    elif not url.hostname or not url.port:
        raise ValueError(f"tcp:// rendezvous needs a host and a port number, but got {init_method!r}")
    else:
        host, port = url.hostname, url.port
    if not 0 <= rank < size:
        raise ValueError(f"rank and world_size must be given, with 0 <= rank < world_size, but are {rank} and {size}")
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True" and str(port) == os.environ.get("MASTER_PORT"):
        port += TORCHRUN_PORT_OFFSET if port + TORCHRUN_PORT_OFFSET < 2**16 else -TORCHRUN_PORT_OFFSET
    return host, port, rank, size


def _check_backend(backend: str) -> None:
    names = {each.rpartition(":")[2] for each in backend.split(",")}  # as in "cpu:gloo,cuda:nccl"
    if not names <= {Backend.GLOO, Backend.NCCL}:
        raise ValueError(f"Invalid backend: {backend!r}; jtensor has 'gloo' and 'nccl'")
    if Backend.NCCL in names:
        if not is_nccl_available():
            raise RuntimeError("The 'nccl' backend needs a CUDA device, and there is none; use 'gloo'")
        warnings.warn("jtensor's 'nccl' backend sends tensors through host memory and Gloo, not NCCL", stacklevel=3)


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Device | int | None = None,
) -> None:
    """Wait for all the processes of a job and connect them. `timeout` limits this wait and that of each collective."""
    if group.WORLD is not None:
        raise ValueError("trying to initialize the default process group twice!")
    if store is not None or pg_options is not None:
        raise NotImplementedError("init_process_group takes no store or pg_options; use init_method")
    timeout = default_pg_timeout if timeout is None else timeout
    if not isinstance(timeout, timedelta):
        raise TypeError(f"Expected timeout argument to be of type datetime.timedelta, got {timeout}")
    if device_id is not None:
        devices.resolve(device_id)  # it must exist; every device's tensors take the same route
    backend = (backend or Backend.GLOO).lower()
    _check_backend(backend)
    peers = Peers(*_meeting_place(init_method or "env://", rank, world_size), timeout.total_seconds())
    group.WORLD = ProcessGroup(peers, backend)


def _forget_world() -> None:
    group.WORLD = None


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Leave the group, without waiting for the others. A new one may then be formed."""
    world(group)
    _forget_world()


def is_available() -> bool:
    """Return True."""
    return True


def is_initialized() -> bool:
    """Return whether this process is in a group."""
    return group.WORLD is not None


def is_gloo_available() -> bool:
    """Return True: Gloo is part of jaxlib."""
    return True


def is_nccl_available() -> bool:
    """Return whether "nccl" can be chosen as the backend, which needs a CUDA device."""
    return bool(devices.jax_devices("cuda"))


def is_mpi_available() -> bool:
    """Return False."""
    return False


def is_torchelastic_launched() -> bool:
    """Return whether torchrun started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def get_rank(group: ProcessGroup | None = None) -> int:
    """Return this process's number, from 0."""
    return world(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """Return the number of processes."""
    return world(group).size()


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    """Return the ranks of all the processes."""
    return list(range(get_world_size(group)))


def get_backend(group: ProcessGroup | None = None) -> str:
    """Return the name of the backend that the group was formed with."""
    return world(group)._backend


def get_default_backend_for_device(device: str | Device) -> str:
    """Return "nccl" for CUDA devices, and "gloo" for the CPU and mps."""
    kind = Device(device).type
    if kind not in ("cpu", "cuda", "mps"):
        raise ValueError(f"Default backend not registered for device : {device}")
    return Backend.NCCL if kind == "cuda" else Backend.GLOO
