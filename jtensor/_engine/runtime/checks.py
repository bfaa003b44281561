"""Checks on values that an accelerator makes without stopping the script.

A failed check belongs to the values that were computed from its subject: reading one raises, on any thread and every
time. A failure that no read has raised is raised by `synchronize()`, or else printed at exit.
"""

from __future__ import annotations

import collections
import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np

from jtensor._engine.family import of_fixed_sizes
from jtensor._engine.ir.block import BlockOutput
from jtensor._engine.ir.graph import Graph, Picker, picker
from jtensor._engine.ir.node import ArrayType, Node, Step, pending_node
from jtensor._engine.platform import forking
from jtensor._engine.policy.cost import Cost
from jtensor._engine.policy.tuning import MAX_CHECKS, MAX_VARIANTS
from jtensor._engine.runtime import buffers
from jtensor._engine.state import counters
from jtensor._types.cache import make_room
from jtensor._types.device import device as Device

_checks_of, _may_have_failed = operator.attrgetter("checks"), operator.attrgetter("may_have_failed")


class Check:
    """`flags` holds a row for it: whether it failed, and an integer for `error`, which must refer to no tensor."""

    __slots__ = ("error", "failure", "flags", "may_have_failed", "row", "was_raised")

    def __init__(self, flags: Node, error: Callable[[int], Exception]) -> None:
        self.flags: Node | None = flags  # None once it has been read
        self.row, self.error, self.was_raised, self.may_have_failed = 0, error, False, True
        self.failure: int | None = None
        unread.append(self)
        _unpacked.append(self)


unread: collections.deque[Check] = collections.deque()
unraised: collections.deque[Check] = collections.deque(maxlen=MAX_CHECKS)  # failed ones, the first of them first
_unpacked: list[Check] = []

forking.at_fork(after_in_child=lambda: [each.clear() for each in (unread, unraised, _unpacked)])


@functools.lru_cache(MAX_CHECKS)
def _joining(count: int, device: Device) -> Step:
    family, dtype = of_fixed_sizes(lambda *rows: jnp.concatenate(rows), ()), np.dtype(np.int64)
    inputs, output = [ArrayType((1, 2), dtype)] * count, ArrayType((count, 2), dtype)
    return Step(family.function_for(()), inputs, (), output, device, None, Cost.of_copy(2 * count), family)


def pack(nodes: list[Node]) -> None:
    """Join the flags among these nodes into one more node for each device, so that one read fetches them all."""
    if not _unpacked:
        return
    if len(unread) > MAX_CHECKS // 8:  # every later value carries these, so read those that need no waiting
        ready = [check for check in unread.copy() if check.flags and getattr(check.flags.value, "is_ready", bool)()]
        counters.reads += len({check.flags for check in ready})
        read(ready)
    present = set(nodes)
    by_device: dict[Device, list[Any]] = collections.defaultdict(list)
    for check in _unpacked[:]:
        if (flags := check.flags) and (
            flags.inputs[0] if flags.inputs and type(flags.step) is BlockOutput else flags
        ) in present:
            by_device[flags.step.device].append(check)
        elif flags is not None and flags.value is None:
            continue
        _unpacked.remove(check)
    for device, own in by_device.items():
        if len(own) > 1:
            nodes.append(pending_node(_joining(len(own), device), [check.flags for check in own], ()))
            for row, check in enumerate(own):
                check.flags, check.row = nodes[-1], row


def propagate(graph: Graph, reaches: dict[Any, Any], nodes: list[Node], outputs_only: bool) -> None:
    """Give each op the checks of all that it is computed from. `nodes` is indexed by slot."""
    seeds = []
    for slot in itertools.compress(itertools.count(), map(_checks_of, nodes)):
        nodes[slot].checks = _without_passed(nodes[slot].checks or ())
        seeds += [slot] * bool(nodes[slot].checks)
    if not seeds:
        return
    if (reach := reaches.get(key := (outputs_only, *seeds))) is None:
        make_room(reaches, MAX_VARIANTS)
        reach = reaches[key] = _reach(graph, len(nodes), seeds, outputs_only)
    own: list[Any] = [nodes[slot].checks for slot in seeds]
    for pick_checks, pick_nodes in reach:
        joined = frozenset().union(*pick_checks(own))
        for node in pick_nodes(nodes):
            node.checks = joined


def _reach(graph: Graph, count: int, seeds: list[int], outputs_only: bool) -> list[tuple[Picker, Picker]]:
    """Group the ops by the seeds that they are computed from. Return each group's seeds and ops."""
    masks, groups = [0] * count, collections.defaultdict(list)
    for index, slot in enumerate(seeds):
        masks[slot] = 1 << index
    for slot, sources in enumerate(graph.sources):
        masks[slot] = functools.reduce(operator.or_, map(masks.__getitem__, sources), masks[slot])
    for slot in graph.outputs if outputs_only else range(len(graph.sources)):
        groups[masks[slot]].append(slot)
    groups.pop(0, None)
    return [(picker([at for at in range(len(seeds)) if mask >> at & 1]), picker(ops)) for mask, ops in groups.items()]


def _without_passed(checks: Iterable[Check]) -> frozenset[Check] | None:
    """One failure is enough, so a value that goes on being updated keeps no more."""
    left = list(filter(_may_have_failed, checks))
    return frozenset([check for check in left if check.failure is not None][:1] or left) or None


def read(checks: Iterable[Check]) -> None:
    """Fetch the results of those checks whose flags are computed."""
    wanted = [(check, flags) for check in checks if (flags := check.flags) is not None and flags.value is not None]
    arrays = {flags: flags.value for _, flags in wanted}
    for array in arrays.values():
        buffers.start_reading(array)
    rows = {flags: buffers.read(array).tolist() for flags, array in arrays.items()}
    for check, flags in wanted:
        failed, value = rows[flags][check.row]
        if failed and check.failure is None:
            check.failure = value
            unraised.append(check)
        check.flags, check.may_have_failed = None, check.failure is not None
    while unread and unread[0].flags is None:
        unread.popleft()


def raise_failure(checks: Iterable[Check]) -> None:
    for check in checks:
        if check.failure is not None:
            check.was_raised = True
            raise check.error(check.failure)


def has_raised(node: Node) -> bool:
    """Return whether a failed check that a computed node comes from has been raised, by any read."""
    return any(check.was_raised for check in node.checks or ())
