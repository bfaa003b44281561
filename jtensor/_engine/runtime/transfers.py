"""Moving values into nodes, between devices, and out again."""

from __future__ import annotations

import atexit
import functools
import itertools
import sys
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

from jtensor._engine.family import Family, of_fixed_sizes
from jtensor._engine.ir.node import (
    ArrayType,
    HostArray,
    Node,
    Padded,
    Traced,
    Transfer,
    constant_node,
    meta_node,
    nbytes,
    pending_node,
)
from jtensor._engine.platform import devices, forking, memory
from jtensor._engine.policy.cost import Cost
from jtensor._engine.policy.tuning import ACCELERATOR, MAX_CHECKS, MAX_GRAPHS, REPEATS, SMALL_ARRAY
from jtensor._engine.runtime import buffers, checks, pending
from jtensor._engine.runtime.scheduler import current
from jtensor._engine.state import counters, quiet
from jtensor._types.device import CPU, META
from jtensor._types.device import device as Device


def upload(array: HostArray, device: Device) -> Node:
    """Return a node on `device` for NumPy data that nothing else will change."""
    if device is META:
        return meta_node()
    node = constant_node(array) if device is CPU else buffers.on_accelerator(array, device)
    current.scheduler.data_uploaded(node, device)
    return node


def make_exact(node: Node, device: Device) -> None:
    """Compute a node, and leave it a buffer on its device with no padding, for code outside the engine."""
    current.scheduler.value_read()
    current.scheduler.evaluate([node])
    _verify(node.checks)
    buffers.make_exact([node], device)


def transfer(node: Node, own: ArrayType, source: Device, target: Device, non_blocking: bool = False) -> Node:
    """Return a node on `target` with the value of one on `source`."""
    if target is META:
        return meta_node()
    if type(node.value) is Traced:
        return node
    if (log := current.scheduler.log) and source is CPU:
        return log.moved(node, own, source, target)
    if source in (CPU, META) or buffers.host_value(node) is not None or (target is CPU and not non_blocking):
        return upload(np.array(fetch_alone(node)), target)
    if target is not CPU:
        return current.scheduler.record(transfer_step(own, target), [node], ())
    current.scheduler.flush()
    buffers.start_reading(node.value)
    return pending_node(transfer_step(own, CPU), (node,), ())  # on no queue, so that only a read waits for it


def _copied(target: Device, value: Any) -> Any:
    if target is CPU:
        counters.reads += 1
        return np.array(buffers.read(value))
    return (
        Padded(buffers.put(value.array, target), value.shape) if type(value) is Padded else buffers.put(value, target)
    )


@functools.cache
def _transfers_to(target: Device) -> Family:
    return of_fixed_sizes(functools.partial(_copied, target), ())


@functools.lru_cache(MAX_GRAPHS)
def transfer_step(own: ArrayType, target: Device) -> Transfer:
    family = _transfers_to(target)
    step = Transfer(family.function_for(()), [own], (), own, target, None, Cost(), family)
    step.load += nbytes(step) / ACCELERATOR.byte_budget
    return step


def fetch(node: Node) -> HostArray:
    """Return a node's value as NumPy data, not to be written to. Other pending work is computed with it."""
    if node.value is None:
        current.scheduler.flush()
    return fetch_alone(node)


def fetch_alone(node: Node) -> HostArray:
    """Like `fetch`, but leaves unrelated work pending, so that the graph around it is not split in two."""
    current.scheduler.value_read()
    if node.value is None:
        current.scheduler.evaluate([node])
    if node.checks:
        buffers.start_reading(node.value)  # to travel together with the checks' flags
        _verify(node.checks)
    if (known := buffers.host_value(node)) is not None:
        return known
    if node.value is META:
        raise NotImplementedError("Cannot copy out of meta tensor; no data!")
    buffers.note_read(node)
    return buffers.read(node.value)


def known_on_host(node: Node, depth: int = REPEATS) -> HostArray | None:
    """Return the integers of a node on an accelerator, if they are a few views or casts of what the host has."""
    if node.value is not None:
        return buffers.host_value(node)
    step = node.step
    if not depth or step.exact_host is None or step.cost.host_elements > SMALL_ARRAY or step.cost.flops:
        return None
    values = [known_on_host(source, depth - 1) for source in node.inputs]
    return None if any(value is None for value in values) else quiet().run(step.exact_host, *values, *node.scalars)


def defer_check(flags: Node, subject: Node, error: Callable[[int], Exception]) -> None:
    """Have every read of what is computed from the pending `subject` raise, if `flags` says that a check failed."""
    subject.checks = frozenset([checks.Check(flags, error)])
    if len(checks.unread) > MAX_CHECKS:  # the device has the later half to go on with
        _read_checks(list(itertools.islice(checks.unread.copy(), MAX_CHECKS // 2)))


def _read_checks(wanted: Iterable[checks.Check]) -> None:
    if uncomputed := [flags for check in wanted if (flags := check.flags) is not None and flags.value is None]:
        current.scheduler.evaluate(uncomputed.pop() for _ in range(len(uncomputed)))
    with pending.lock:
        checks.read(wanted)


def _verify(own: frozenset[checks.Check] | None) -> None:
    if own:
        _read_checks(own)
        checks.raise_failure(own)


def _raise_unraised() -> None:
    _read_checks(checks.unread.copy())
    checks.raise_failure(check for check in checks.unraised.copy() if not check.was_raised)


def synchronize(device: Device) -> None:
    """Wait until all work sent to `device` is done."""
    current.scheduler.flush()
    if device is not CPU:
        forking.require_xla(device)
        buffers.unsent.send()
        try:
            jax.block_until_ready(devices.live_arrays(device))
        except jax.errors.JaxRuntimeError as error:
            raise memory.translated(error) from None
        _raise_unraised()


@atexit.register
def _report_at_exit() -> None:
    try:
        _raise_unraised()
    except Exception as error:
        print(f"jtensor: an op on an accelerator failed, and its result was never read: {error!r}", file=sys.stderr)
