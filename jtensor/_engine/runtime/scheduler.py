"""When lazy work runs.

Each thread has one `Scheduler`. The layers above record nodes with it, and tell it what has happened. To *flush* is to
compute all that is pending. Its aim is that every iteration of a loop gives the same graphs, to be compiled once.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from typing import Any

from jtensor._engine.ir.block import expanded
from jtensor._engine.ir.node import GetOutput, Node, Scalar, Step, machine_of, meta_node, step_of
from jtensor._engine.platform import forking, jax_compat
from jtensor._engine.platform.collector import NODES_BETWEEN_DROPS, drop_ballast, refill_ballast
from jtensor._engine.platform.signals import HeldSignals
from jtensor._engine.policy.flush import anchor, should_flush, should_flush_after_backward
from jtensor._engine.runtime import buffers, execution, pending
from jtensor._engine.state import quiet, settings
from jtensor._types.device import CPU, META
from jtensor._types.device import device as Device


class Scheduler(pending.Queue):
    __slots__ = ("_after_backward", "_anchor", "_writes", "is_training_step", "log", "trains")

    def __init__(self) -> None:
        super().__init__()
        self._anchor: object = None  # the op after which pending work that is over budget is flushed
        self.log: Any = None  # of a capture, which needs every op to be recorded and none to be computed
        self._writes = 0  # how many are under way
        self.trains = False  # whether there has been a backward pass
        self.is_training_step = False  # whether the pending work is part of one, which is best kept whole
        self._after_backward = False  # whether a backward pass has ended, and nothing has been read since

    # Recording

    def record(self, step: Step, inputs: Sequence[Node], scalars: Sequence[Scalar]) -> Node:
        if step.may_fold and (not self.log or step.device is META) and (folded := _folded(step, inputs, scalars)):
            return folded
        if not len(self.nodes) % NODES_BETWEEN_DROPS:
            drop_ballast()
        node = Node()
        node.value = node.checks = None
        node.step = step
        node.inputs = tuple(inputs)
        node.scalars = scalars
        self.nodes.append(node)
        self.load += step.load
        return node

    def record_several(self, step: Step, inputs: Sequence[Node], scalars: Sequence[Scalar]) -> list[Node]:
        """Record a step with several outputs, and return a node for each."""
        source = self.record(step, inputs, scalars)
        if step.device is META:
            return [meta_node() for _ in step.getters or ()]
        nodes = []
        for getter in step.getters or ():  # as `record` does, without a call: most of an optimizer's nodes are these
            node = Node()
            node.value = node.checks = None
            node.step, node.inputs, node.scalars = getter, (source,), ()  # a tuple each, for the reference counts
            nodes.append(node)
        self.nodes.extend(nodes)
        drop_ballast()
        return nodes

    def record_block(self, source: Node) -> None:
        """A block that is over the budget is recorded op by op, with the flushes that its ops would have caused."""
        if source.step.load < settings.budget and not self.log:
            self.nodes.append(source)
            self.load += source.step.load
            self.op_finished()
        else:
            self.adopt(expanded(source))

    def expand(self, source: Node) -> None:
        """Make the nodes that a block keeps."""
        with pending.lock:
            if source in self.nodes:
                at = self.nodes.index(source)
                self.nodes[at : at + 1] = expanded(source)
            else:
                self.evaluate([source])

    def adopt(self, nodes: list[Node]) -> None:
        """Empty a list of pending nodes into the queue."""
        nodes.reverse()
        while nodes:
            self.load += nodes[-1].step.load
            self.nodes.append(nodes.pop())
            if self.load >= settings.budget and not (nodes and type(nodes[-1].step) is GetOutput):
                self.op_finished()

    # Events

    def op_finished(self) -> None:
        """The caller holds no node but those of its results. If the pending work is over budget, it may run now.

        Hot paths skip the call while `load` is under `settings.budget`.
        """
        if self.load < settings.budget or self._writes or not (last := [node.step for node in self.nodes[-1:]]):
            return
        # The CPU's budget is a small part of an iteration, so any op will do there: the one that first exceeds it.
        latest = last[0] if last[0].device is CPU else last[0].family
        if self._anchor is None:
            self._anchor = latest if last[0].device is CPU else anchor([node.step.family for node in self.nodes])
        is_stretched = self.is_training_step and last[0].device is CPU
        if not settings.budget or should_flush(self.load, len(self.nodes), is_stretched, latest is self._anchor):
            self._anchor = latest if last[0].device is CPU or latest is self._anchor else None
            self._run_pending()

    def write_started(self) -> None:
        """A tensor's next value is being recorded. A flush now would store the old value too, and not donate it."""
        self._writes += 1

    def write_finished(self) -> None:
        self._writes -= 1

    def data_uploaded(self, node: Node, device: Device) -> None:
        """Pending work keeps its inputs alive, so their bytes count towards the budget."""
        if self.log:
            self.log.uploaded(node)
        if self.nodes:
            self.load += node.value.nbytes / machine_of(device).byte_budget

    def value_read(self) -> None:
        """Python is about to see a tensor's elements. That ends a capture."""
        if self.log:
            self.log.value_read()

    def backward_finished(self) -> None:
        """If the last backward pass is still pending, both run, so a loop that reads nothing also repeats its graph."""
        if self.log:
            return
        if self._after_backward or should_flush_after_backward(list(map(step_of, self.nodes)), self.load):
            self.flush()
        self._after_backward = self.trains = True

    # Questions

    def may_compute_at_call(self) -> bool:
        """An update after backward is always recorded, so that its graph is the same wherever its inputs lie."""
        return settings.shortcuts and not (self._after_backward or self.log)

    def expects_zeroed_gradients(self) -> bool:
        """Return whether a tensor that is filled now is likely to be a gradient, which the next pass adds to."""
        return self._after_backward and settings.budget > 0 and not self.log

    # Running

    def flush(self) -> None:
        """Compute everything that is pending and that something still refers to."""
        self.value_read()
        self._anchor, self._after_backward = None, False
        self._run_pending()

    def evaluate(self, wanted: Iterable[Node]) -> None:
        """Compute these nodes and what they need, and nothing else. They may have been recorded by any thread."""
        with HeldSignals(), pending.lock:
            execution.run(pending.take(wanted))

    def _run_pending(self) -> None:
        self.is_training_step = False
        if self.nodes:
            with HeldSignals(), pending.lock:
                nodes, self.nodes, self.load = self.nodes, [], 0.0
                execution.run(nodes)
            refill_ballast()

    def _forked(self) -> None:
        """The parent's pending work may be an accelerator's. What the child reads of it is computed then."""
        if not forking.process.has_xla:
            self.nodes, self.load = [], 0.0


def _folded(step: Step, inputs: Sequence[Node], scalars: Sequence[Scalar]) -> Node | None:
    """Compute a tiny integer op of an accelerator's on the host, if its inputs are there."""
    if step.device is META:
        return meta_node()
    if not settings.shortcuts or type(None) in map(type, values := list(map(buffers.host_value, inputs))):
        return None
    return buffers.on_accelerator(quiet().run(step.exact_host, *values, *scalars), step.device)  # type: ignore[arg-type]


class _Current(threading.local):
    def __init__(self) -> None:
        self.scheduler = Scheduler()


current = _Current()


def flush() -> None:
    """Compute everything that this thread has recorded and something still refers to."""
    current.scheduler.flush()


def _before_fork() -> None:
    if forking.process.compiles and jax_compat.backends_started():  # the child will have only NumPy for what is left
        flush()


forking.at_fork(before=_before_fork, after_in_child=lambda: current.scheduler._forked())
