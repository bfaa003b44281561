"""Giving a program a node's buffer as it needs it: on its device, and with its padding or none.

A small array that is moved to an accelerator stays on the host until a program takes it. It can then be padded before
it is sent, and integers can be checked and computed with there.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import weakref
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from jtensor._engine.ir import ownership
from jtensor._engine.ir.node import HOST_TYPES, ArrayType, Buffer, HostArray, Node, Padded, constant_node
from jtensor._engine.platform import devices, forking, jax_compat, memory
from jtensor._engine.policy.tuning import ACCELERATOR, MAX_GRAPHS, MAX_SHAPES, MAX_VARIANTS, SMALL_ARRAY
from jtensor._engine.state import counters
from jtensor._engine.xla.compilation import Compilation
from jtensor._engine.xla.lower import lower
from jtensor._engine.xla.padding.arrays import fill_for, fit
from jtensor._types.device import CPU
from jtensor._types.device import device as Device


class _Unsent:
    """The nodes on accelerators whose values may still be on the host."""

    def __init__(self) -> None:
        self._nodes: list[tuple[weakref.ref[Node], Device]] = []
        self._bytes = 0

    def add(self, node: Node, device: Device) -> None:
        self._nodes.append((weakref.ref(node), device))
        self._bytes += node.value.nbytes + 4096  # so that the list is bounded too
        if self._bytes > ACCELERATOR.byte_budget:
            self.send()

    def send(self) -> None:
        nodes, self._nodes, self._bytes = self._nodes, [], 0
        for reference, device in nodes:
            if (node := reference()) is not None:
                send(node, device)


unsent = _Unsent()
_expected_reads: collections.deque[object] = collections.deque(maxlen=MAX_VARIANTS)  # the families of their ops


def put(array: Any, device: Device) -> jax.Array:
    """`jax.device_put`, which keeps 64-bit types and acts at once even inside a user's trace."""
    counters.uploads += device is not CPU and type(array) in HOST_TYPES
    try:
        with jax_compat.enable_x64():
            if type(array) is np.ndarray:
                return jax_compat.put_numpy(array, devices.sharding(device), devices.jax_device(device))
            with jax.ensure_compile_time_eval():
                return jax.device_put(array, devices.sharding(device))
    except jax.errors.JaxRuntimeError as error:
        raise memory.translated(error) from None


def put_once(array: HostArray, device: Device) -> jax.Array:
    """Like `put`, for a few bytes that are likely to come again. The result is shared, and so is never donated."""
    return _put_bytes(array.tobytes(), array.shape, array.dtype, device)


@functools.lru_cache(MAX_SHAPES)
def _put_bytes(data: bytes, shape: tuple[int, ...], dtype: np.dtype[Any], device: Device) -> jax.Array:
    return put(np.frombuffer(data, dtype).reshape(shape), device)


def read(value: Any) -> HostArray:
    """Return a JAX array's elements, or a padded one's, as NumPy data."""
    if not forking.process.compiles and isinstance(array := getattr(value, "array", value), jax.Array):
        devices.require_readable(array)
    try:
        return np.asarray(value)
    except jax.errors.JaxRuntimeError as error:  # of the program that was to compute it
        raise memory.translated(error) from None


def start_reading(value: Any) -> None:
    """Have a JAX array, or a padded one, copied to the host as soon as it is computed."""
    with contextlib.suppress(AttributeError):
        getattr(value, "array", value).copy_to_host_async()


def note_read(node: Node) -> None:
    """Count a read from an accelerator, and expect the next iteration to repeat it."""
    if hasattr(node, "step") and node.step.device is not CPU:
        counters.reads += 1
        _expected_reads.append(node.step.family)


def start_expected_reads(nodes: Iterable[Node]) -> None:
    """Reads in turn would each wait for a transfer of their own. Each past read accounts for one that is started."""
    for node in nodes:
        if node.step.family in _expected_reads:
            with contextlib.suppress(ValueError):  # another thread was quicker
                _expected_reads.remove(node.step.family)
            start_reading(node.value)


def on_accelerator(array: HostArray, device: Device) -> Node:
    forking.require_xla(device)
    if array.nbytes > SMALL_ARRAY:
        return constant_node(put(array, device))
    unsent.add(node := constant_node(array), device)
    return node


def host_value(node: Node) -> HostArray | None:
    """Return a node's elements if the host has them."""
    return node.value if type(node.value) in HOST_TYPES else getattr(node, "mirror", None)


def send(node: Node, device: Device) -> None:
    if type(value := node.value) in HOST_TYPES:
        if is_exact := value.dtype.kind in "biu":
            node.mirror = value
        ownership.replace_buffer(node, (put_once if is_exact and value.size <= MAX_SHAPES else put)(value, device))


def make_exact(nodes: Iterable[Node], device: Device) -> None:
    """Leave each computed node a buffer on its device, with no padding."""
    for node in nodes:
        if type(value := node.value) is Padded:
            exact = np.asarray(value) if device is CPU else host_value(node)
            ownership.replace_buffer(node, _refitted(value.array, value.shape, device) if exact is None else exact)
        if device is not CPU:
            send(node, device)


def padded_to(node: Node, shape: tuple[int, ...], device: Device) -> Buffer:
    value, exact = node.value, host_value(node)
    if type(value) is Padded and value.array.shape == shape:
        return value.array
    if type(value) is not Padded and value.shape == shape:
        return value
    if exact is None:
        # On the device, padding an exact array would take a program for each shape. A trip to the host is quicker.
        if device is not CPU and (type(value) is Padded or value.nbytes > ACCELERATOR.byte_budget):
            return _refitted(getattr(value, "array", value), shape, device)
        counters.reads += device is not CPU
        exact = read(value)
    padded = memory.aligned_empty(shape, exact.dtype)
    padded[...] = fill_for(exact.dtype)
    padded[tuple(map(slice, exact.shape))] = exact
    if device is CPU:
        return padded
    if exact.nbytes <= SMALL_ARRAY:  # several layers may read it
        node.mirror = exact
        ownership.replace_buffer(node, Padded(put(padded, device), exact.shape))
        return node.value.array
    return put(padded, device)


def _refitted(array: jax.Array, shape: tuple[int, ...], device: Device) -> jax.Array:
    if array.shape == shape:
        return array
    executable = _refitting(ArrayType(array.shape, array.dtype), shape, device)
    with jax_compat.enable_x64():
        return executable(array)[0]


@functools.lru_cache(MAX_GRAPHS)
def _refitting(source: ArrayType, shape: tuple[int, ...], device: Device) -> jax.stages.Compiled:
    lowering = functools.partial(lower, lambda _, x: [fit(x, shape)], [source], device)
    return Compilation(lowering, device, "a change of padding").result()


def align(node: Node) -> None:
    """Move a lasting NumPy value to where XLA can borrow it, so that it is copied once and not at every run."""
    value = node.value
    if value.ctypes.data % memory.ALIGNMENT or not value.flags.c_contiguous:
        moved = memory.aligned_empty(value.shape, value.dtype)
        moved[...] = value
        ownership.replace_buffer(node, moved)


def copied(buffer: Any) -> Buffer:
    if type(buffer) in HOST_TYPES:  # which JAX never donates
        return buffer
    with jax_compat.enable_x64(), jax.ensure_compile_time_eval():
        return jax.device_put(buffer, may_alias=False)
