"""Joining other processes, and running XLA's collectives with them on NumPy data.

`jax.distributed.initialize` must come before JAX starts and can never be undone, but scripts make tensors first. So its
parts are put together here around a CPU client of our own, and JAX's usual backends are left alone.
"""

from __future__ import annotations

import concurrent.futures
import functools
import os
import socket
import threading
import zlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jtensor._engine import compat, devices, forking

NEVER = 10**7  # seconds. XLA ends the process when one of its own timeouts passes, so ours must come first.

_COMBINERS: dict[str, Callable[..., Any]] = {
    "gather": lambda rows: rows,
    "sum": lambda rows: jnp.sum(rows, 0, rows.dtype),
    "product": lambda rows: jnp.prod(rows, 0, rows.dtype),
    "min": lambda rows: jnp.min(rows, 0),
    "max": lambda rows: jnp.max(rows, 0),
}
# XLA remembers connections by the address of their Gloo object, which a later one must not get.
_kept_alive: list[Any] = []


class DistError(RuntimeError):
    """Processes could not work together."""


class DistNetworkError(DistError):
    """An address could not be used."""


class DistBackendError(DistError):
    """A peer failed, or did not answer in time."""


def _within(seconds: float, what: str, work: Callable[[], Any]) -> Any:
    """Return `work()`. It runs in a daemon thread, because a wait inside XLA cannot be interrupted."""
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="jtensor.distributed", daemon=True).start()
    try:
        return future.result(seconds)
    except TimeoutError:
        raise DistBackendError(f"Timed out after {seconds:g} s waiting for the other processes {what}") from None
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise DistBackendError(f"Lost another process while waiting for it {what}: {error}") from None


def _addresses(host: str, port: int, listens: bool) -> tuple[str, str]:
    """Return the coordinator's IP address, and that of the interface by which this process reaches it."""
    try:
        coordinator = socket.gethostbyname(host)
        if listens:  # XLA would crash on a port that is taken, or share it with another job
            socket.create_server((coordinator, port)).close()
        with socket.socket(type=socket.SOCK_DGRAM) as route:
            route.connect((coordinator, port))  # sends nothing
            return coordinator, route.getsockname()[0]
    except OSError as error:
        raise DistNetworkError(f"The coordinator cannot use {host}:{port}: {error}") from None


class Peers:
    """One process's connections to the others of its job."""

    def __init__(self, host: str, port: int, rank: int, size: int, timeout: float) -> None:
        forking.require_xla()
        devices.spare_gpu_memory()
        self.rank, self.size, self._timeout = rank, size, timeout
        self._in_step = True
        self._lock = threading.Lock()
        if size > 1:
            coordinator, own = _addresses(host, port, listens=rank == 0)
            connect = functools.partial(self._connect, f"{coordinator}:{port}", own)
            _within(timeout, f"to join at {host}:{port}", connect)

    def _connect(self, address: str, own: str) -> None:
        xla, service = compat.xla, None
        if self.rank == 0:
            service = xla.get_distributed_runtime_service(address, self.size, cluster_register_timeout=NEVER)
        client = xla.get_distributed_runtime_client(address, self.rank, init_timeout=NEVER)
        client.connect()
        interface = os.environ.get("GLOO_SOCKET_IFNAME")
        gloo = xla.make_gloo_tcp_collectives(client, hostname=None if interface else own, interface=interface)
        backend = compat.make_cpu_client(
            distributed_client=client, node_id=self.rank, num_nodes=self.size, collectives=gloo, num_devices=1
        )
        _kept_alive.append(backend)
        mesh = Mesh(np.array(sorted(backend.devices(), key=lambda each: each.process_index)), "rank")
        (self._device,) = backend.local_devices()
        self._by_rank, everywhere = NamedSharding(mesh, PartitionSpec("rank")), NamedSharding(mesh, PartitionSpec())
        self._programs = {name: jax.jit(each, out_shardings=everywhere) for name, each in _COMBINERS.items()}
        # The first collective connects Gloo. The coordinator then goes, as it would kill every process when one dies.
        self._run("gather", np.zeros(1, np.uint32))
        client.shutdown()
        if service is not None:
            service.shutdown()
        self._run("gather", np.zeros(1, np.uint32))  # no one may go on to a new group until the port is free

    def _run(self, how: str, row: np.ndarray) -> np.ndarray:
        with compat.enable_x64():
            own = jax.device_put(row[None], self._device)
            rows = jax.make_array_from_single_device_arrays((self.size, len(row)), self._by_rank, [own])
            return np.array(self._programs[how](rows).addressable_data(0).block_until_ready())

    def _run_if_agreed(self, how: str, row: np.ndarray, call: str) -> np.ndarray | None:
        """Gloo would combine whatever bytes it is given, so the processes first compare what they are doing."""
        if len(set(self._run("gather", np.array([zlib.crc32(call.encode())], np.uint32)).flat)) > 1:
            return None
        return self._run(how, row) if row.size else row

    def _exchange(self, how: str, row: np.ndarray, call: str) -> np.ndarray:
        if self.size == 1:
            return row
        forking.require_xla()
        with self._lock:
            if not self._in_step:
                raise DistBackendError("An earlier collective did not finish, so this process group cannot be used")
            self._in_step = False
            result = _within(self._timeout, f"to reach {call}", functools.partial(self._run_if_agreed, how, row, call))
            self._in_step = True
        if result is None:
            raise DistError(f"Rank {self.rank} is at {call}, but another is at a different collective, dtype or size")
        return result

    def reduce(self, how: str, array: np.ndarray) -> np.ndarray:
        """Return the "sum", "product", "min" or "max" of everyone's arrays."""
        return self._exchange(how, array.flatten(), f"a {how} of {_described(array)}").reshape(array.shape)

    def gather(self, array: np.ndarray) -> np.ndarray:
        """Return everyone's arrays, stacked by rank."""
        rows = self._exchange("gather", _bytes_of(array), f"a gather of {_described(array)}")
        return rows.view(array.dtype).reshape(self.size, *array.shape)

    def broadcast(self, array: np.ndarray, source: int) -> np.ndarray:
        """Return the source's array, bit for bit: its bytes are added to zeros."""
        own = _bytes_of(array) if self.rank == source else np.zeros(array.nbytes, np.uint8)
        row = self._exchange("sum", own, f"a broadcast of {_described(array)} from rank {source}")
        return row.view(array.dtype).reshape(array.shape)

    def barrier(self) -> None:
        self._exchange("sum", np.empty(0), "a barrier")


def _described(array: np.ndarray) -> str:
    return f"{array.size} {array.dtype} values"


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return array.flatten().view(np.uint8)
