"""Reading and replacing the values that a layout shows of a storage. The tape is not involved."""

from __future__ import annotations

from typing import Any

import numpy as np

from jtensor._core.kernels.bound_kernel import check_allocation
from jtensor._core.storage.fill import full_node
from jtensor._core.storage.numpy_alias import shared_view, write_lock
from jtensor._core.storage.strided import window_of
from jtensor._core.tensor_impl import Storage, Tensor, wrap
from jtensor._core.thread_state import local
from jtensor._engine.ir import ownership
from jtensor._engine.ir.node import DEVICE_ARRAY, HOST_TYPES, Node, Padded, constant_node
from jtensor._engine.runtime.transfers import fetch, fetch_alone, upload
from jtensor._engine.state import settings
from jtensor._types import dtypes
from jtensor._types.device import CPU
from jtensor._types.device import device as Device
from jtensor._types.spec import Spec, contiguous_spec

SMALL_READ = 2**14  # elements up to which copying a view at the call is cheaper than recording it


def _is_on_numpy(spec: Spec) -> bool:
    """An accelerator's values may be on the host too, but only until their first use, so its graphs must not differ."""
    state = local.state
    return settings.shortcuts and spec.device is CPU and not (state.exporting or state.scheduler.log)


def load(storage: Storage, spec: Spec, offset: int, at_once: bool = True) -> Node:
    """Return a node for the present value of a view."""
    if storage.spec is spec:
        return storage.node
    if not spec.numel:
        return full_node(spec.packed, 0)
    state = local.state
    if state.scheduler.log and (node := state.scheduler.log.view_of_input(storage, spec, offset)):
        return node
    if storage.shared is not None:
        seen = shared_view(storage, spec, offset)
        return load(storage, spec, offset) if seen is None else upload(seen.copy(), CPU)
    node, window = storage.node, window_of(storage.spec, spec)
    if at_once and type(node.value) in (np.ndarray, DEVICE_ARRAY) and _is_on_numpy(spec) and spec.numel <= SMALL_READ:
        if type(node.value) is DEVICE_ARRAY:  # a view of it would keep it from being donated
            return constant_node(np.array(window.read(np.asarray(node.value), offset)))
        if spec.shape or not storage.spec.contiguous:
            ownership.replace_buffer(node, window.laid_out(node.value))  # so that later reads need not reorder it
        return constant_node(window.read(node.value, offset))
    step, starts = window.reader(offset)
    return (state.scope or state.scheduler).record(step, (node,), starts)


def read(tensor: Tensor) -> Node:
    """Return a node for the tensor's present value."""
    storage = tensor._storage
    if storage.spec is tensor._spec:
        return storage.node
    # Views of weights are always recorded, so that a training step is the same graph before and after it is compiled.
    return load(storage, tensor._spec, tensor._offset, tensor._edge is None)


def _bits(values: Any) -> np.ndarray:
    array = np.asarray(values)
    return array.view(f"u{array.itemsize}" if array.itemsize <= 8 else f"V{array.itemsize}")


def store(storage: Storage, spec: Spec, offset: int, value: Node, basis: Node | None = None) -> None:
    """Replace what a view shows by `value`, which has the view's shape, dtype and device.

    `basis` is the earlier read of the view that `value` was computed from. Elements that are the same in both are not
    written to shared memory, where another process may have changed them meanwhile.
    """
    if not spec.numel:
        return
    with write_lock:
        if storage.spec is spec:
            value.replaces, storage.node = id(storage.node), value
        elif storage.shared is not None:
            seen = shared_view(storage, spec, offset)
            if seen is None:
                store(storage, spec, offset, value)
            elif basis is not None:
                new = fetch_alone(value)
                np.copyto(seen, new, where=_bits(new) != _bits(fetch_alone(basis)))
            elif seen.flags.writeable:
                seen[...] = fetch_alone(value)
            else:
                raise RuntimeError("this tensor shares memory with a read-only NumPy array; clone() it before writing")
        elif type(value.value) in HOST_TYPES and _is_on_numpy(spec) and ownership.may_overwrite_held(storage):
            written = window_of(storage.spec, spec).write(storage.node.value, value.value, offset)
            ownership.overwrite_held(storage, written)
        else:
            step, starts = window_of(storage.spec, spec).writer(offset, local.state.scope is not None)
            store(storage, storage.spec, 0, local.state.recorder().record(step, [storage.node, value], starts))


def host_array(tensor: Tensor, alone: bool = False) -> Any:
    """Return the tensor's values as a NumPy array or scalar, to be used at once and never written to.

    With `alone`, unrelated pending work stays pending.
    """
    if log := local.state.scheduler.log:
        if (constant := log.constant_values(tensor)) is not None:
            return constant
        log.value_read()
    storage, spec = tensor._storage, tensor._spec
    get, whole = fetch_alone if alone else fetch, storage.spec
    if alone and not spec.dense:  # an op is about to scan it, and an expanded tensor may be absurdly large
        check_allocation(spec)
    # A small array comes from an accelerator whole: taking the view there would need a program.
    if whole is spec or not spec.numel or (spec.device is not CPU and (alone or whole.numel > SMALL_READ)):
        node = read(tensor)
        if spec.device is not CPU and not alone:  # a read ends an iteration, even of a value that the host has
            local.state.scheduler.flush()
        return get(node)
    if storage.shared is not None:
        seen = shared_view(storage, spec, tensor._offset)
        return host_array(tensor, alone) if seen is None else seen
    node, window = storage.node, window_of(storage.spec, spec)
    array = window.laid_out(get(node))
    if type(node.value) in (np.ndarray, Padded) and spec.device is CPU:
        ownership.replace_buffer(node, array)
    return window.read(array, tensor._offset)


def from_host(array: Any, device: Device = CPU) -> Tensor:
    """Return a contiguous tensor with the values of a NumPy array that nothing else will change."""
    return wrap(upload(array, device), contiguous_spec(array.shape, dtypes.from_numpy(array.dtype), device))
