"""Tensors as JAX arrays and back, without a copy. A pinned array is never donated."""

from __future__ import annotations

import jax

from jtensor._core.storage.access import read
from jtensor._core.tensor_impl import Tensor, wrap
from jtensor._engine import compat, devices, scheduler
from jtensor._engine.node import Node, constant_node
from jtensor._types import dtypes
from jtensor._types.spec import contiguous_spec


def computed(tensor: Tensor) -> Node:
    node = read(tensor)
    scheduler.evaluate([node])
    scheduler.verify_checks()
    if not hasattr(node.value, "shape"):
        scheduler.fetch(node)  # raises, and says why there is no value
    node.pin = node.value
    return node


def to_jax(tensor: Tensor) -> jax.Array:
    """Return the tensor's present value as a JAX array, on its device. Later writes to the tensor do not reach it."""
    node = computed(tensor)
    if not isinstance(node.value, jax.Array):
        with compat.enable_x64(), jax.ensure_compile_time_eval():
            node.pin = node.value = jax.device_put(node.value, devices.sharding(tensor.device))
    return node.value


def from_jax(array: jax.Array) -> Tensor:
    """Return a tensor that holds a JAX array, on its device. Writes to the tensor do not reach the array."""
    if not isinstance(array, jax.Array) or isinstance(array, jax.core.Tracer):
        raise TypeError(
            f"from_jax takes a concrete JAX array, not {type(array).__name__}; under jit, use as_jax_function"
        )
    place = devices.device_of(min(array.devices(), key=lambda each: each.id))
    if array.devices() != {devices.jax_device(place)}:
        array = jax.device_put(array, devices.sharding(place))
    node = constant_node(array)
    node.pin = array
    return wrap(node, contiguous_spec(array.shape, dtypes.from_numpy(array.dtype), place))
