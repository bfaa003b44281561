"""Recording nodes, and deciding when and how they are computed."""

from __future__ import annotations

import itertools
import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jtensor._engine import compat, cost, devices, forking, program
from jtensor._engine.graph import Plan, graph_of
from jtensor._engine.node import (
    HOST_TYPES,
    GetOutput,
    Node,
    Step,
    Traced,
    constant_node,
    owns_first_input,
    owns_host_buffer,
    placeholder,
    value_of,
)
from jtensor._engine.signals import HeldSignals
from jtensor._engine.state import ThreadState, counters, local, quiet, settings
from jtensor._types.device import CPU, META
from jtensor._types.device import device as Device

LATEST_CUT = 1.5  # in budgets
LATEST_CONVOLUTION_CUT = 64
MOST_NODES = 4 * cost.NODE_BUDGET
CHECK_LIMIT = 256

_running = threading.RLock()
forking.hold_across_fork(_running)
# Once JAX has started, the child has only NumPy for whatever is left pending.
forking.at_fork(before=lambda: flush() if forking.process.compiles and compat.backends_started() else None)


def record(step: Step, inputs: Sequence[Node], scalars: Sequence[Any], state: ThreadState) -> Node:
    if state.scope is not None and (traced := state.scope.record(step, inputs, scalars)) is not None:
        return traced
    node = Node()
    if step.device is META:
        node.value = META
        return node
    node.value = None
    node.step = step
    node.inputs = inputs
    node.scalars = scalars
    state.pending.append(node)
    state.load += step.load
    return node


def record_several(step: Step, inputs: Sequence[Node], scalars: Sequence[Any], state: ThreadState) -> list[Node]:
    """Record a step with several outputs, and return a node for each."""
    source = (record(step, inputs, scalars, state),)
    if source[0].value is not None:
        return [record(pick, source, (), state) for pick in step.getters or ()]
    nodes = []
    for pick in step.getters or ():  # a pick adds no load, and its source has passed the tests in `record`
        node = Node()
        node.value, node.step, node.inputs, node.scalars = None, pick, source, ()
        nodes.append(node)
    state.pending += nodes
    return nodes


def record_aside(step: Step, scalars: Sequence[Any]) -> Node:
    """Return a node with no inputs that is not part of the pending work, and so waits until something reads it."""
    return record(step, (), scalars, ThreadState())


def upload(array: Any, device: Device) -> Node:
    """Return a node on `place` for NumPy data that nothing else will change."""
    if device is META:
        return placeholder()
    state = local.state
    if state.pending:
        state.load += array.nbytes / cost.BYTE_BUDGET
    if device is CPU:
        return constant_node(array)
    with compat.enable_x64(), jax.ensure_compile_time_eval():
        return constant_node(jax.device_put(array, devices.sharding(device)))


def transfer(node: Node, source: Device, target: Device) -> Node:
    """Return a node on `target` with the value of one on `source`."""
    if target is META:
        return placeholder()
    if type(node.value) is Traced:
        return node
    if source is CPU or target is CPU:
        return upload(np.array(fetch_alone(node)), target)
    evaluate([node])
    with compat.enable_x64(), jax.ensure_compile_time_eval():
        return constant_node(jax.device_put(node.value, devices.sharding(target)))


def cut(state: ThreadState) -> None:
    """Run the pending work, which is over budget, unless a better place to cut is near.

    Cutting at the same step as last time makes a loop give the same graph again.
    """
    if state.holding or not state.pending:
        return
    if state.convolving and state.load < LATEST_CONVOLUTION_CUT * settings.budget and len(state.pending) < MOST_NODES:
        return
    step = state.pending[-1].step
    if state.anchor is None or step is state.anchor or state.load >= LATEST_CUT * settings.budget:
        state.anchor = step
        run_pending(state)


def run_pending(state: ThreadState) -> None:
    nodes, state.pending, state.load, state.convolving = state.pending, [], 0.0, False
    state.views_read.clear()
    if nodes:
        with HeldSignals(), _running:
            _run(nodes)


def flush() -> None:
    """Compute everything that this thread has recorded and something still refers to."""
    state = local.state
    state.anchor, state.after_backward = None, False
    run_pending(state)


def evaluate(wanted: Iterable[Node]) -> None:
    """Compute these nodes and what they need, and nothing else. They may have been recorded by any thread."""
    state = local.state
    with HeldSignals(), _running:
        nodes = _ancestors(wanted)
        if len(nodes) > 1:  # a node that stayed on the list would count as still needed, and could not be fused away
            state.views_read.clear()
            state.pending = list(itertools.filterfalse(set(nodes).__contains__, state.pending))
            state.load = max(state.load - sum(node.step.load for node in nodes), 0) if state.pending else 0.0
        _run(nodes)


def fetch(node: Node) -> Any:
    """Return a node's value as NumPy data, not to be written to. Other pending work is computed with it."""
    if node.value is None:
        flush()
    return fetch_alone(node)


def fetch_alone(node: Node) -> Any:
    """Like `fetch`, but leaves unrelated work pending, so that the graph around it is not cut in two."""
    if node.value is None:
        evaluate([node])
    value = node.value
    if type(value) in HOST_TYPES:
        return value
    if value is META:
        raise NotImplementedError("Cannot copy out of meta tensor; no data!")
    if local.state.checks:
        verify_checks()
    if not forking.process.compiles and isinstance(value, jax.Array):
        devices.require_readable(value)
    return np.asarray(value)


def defer_check(holds: Node, error: Callable[[], Exception]) -> None:
    """Raise `error()` by the next read if the boolean `holds` turns out false."""
    checks = local.state.checks
    checks.append((holds, error))
    if len(checks) >= CHECK_LIMIT:
        verify_checks()


def verify_checks() -> None:
    state = local.state
    checks, state.checks = state.checks, []
    evaluate(holds for holds, _ in checks)
    for holds, error in checks:
        if not np.asarray(holds.value):
            raise error()


def synchronize(device: Device) -> None:
    """Wait until all work sent to `place` is done."""
    flush()
    if device is not CPU:
        forking.require_xla(device)
        jax.block_until_ready(devices.live_arrays(device))
    verify_checks()


def _ancestors(wanted: Iterable[Node]) -> list[Node]:
    """Return the uncomputed nodes behind `wanted`, inputs first."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(node, False) for node in wanted]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node.value is None and node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((source, False) for source in reversed(node.inputs))
    return order


def _uncomputed(nodes: list[Node]) -> Iterator[bool]:
    return map(operator.is_, map(value_of, nodes), itertools.repeat(None))


def _run(nodes: list[Node]) -> None:
    """Compute those of `nodes` that are still referred to. The caller must hold no other reference to them.

    A node that this leaves uncomputed, after an error or an interrupt, keeps its inputs and can be tried again.
    """
    nodes[:] = list(itertools.compress(nodes, _uncomputed(nodes)))
    count = len(nodes)
    if not count:
        return
    graph = graph_of(nodes)
    if any(_uncomputed(nodes[count:])):
        _run(_ancestors(nodes[count:]))
        del nodes[count:]
        _run(nodes)
    elif len(graph.devices) > 1:
        # Only the CPU feeds other devices within a graph, so it goes first.
        places = sorted(graph.devices, key=lambda place: place is not CPU)
        parts = [[node for node in nodes[:count] if node.step.device is place] for place in places]
        nodes.clear()
        for part in parts:
            _run(part)
    else:
        _follow(graph.plan(nodes), nodes)


def _follow(plan: Plan, nodes: list[Node]) -> None:
    if not plan.outputs:
        return
    plan.runs += 1
    mode = settings.mode if forking.process.compiles else "eager"
    if mode == "compile" or (mode == "auto" and plan.runs >= plan.runs_to_pay):
        if plan.program is not None and plan.program.run(nodes):
            counters.graphs_reused += 1
        else:
            plan.program = program.Program(plan, nodes, share_scalars=plan.program is None)
            counters.graphs_compiled += 1
            plan.program.run(nodes)
        return
    counters.graphs_op_by_op += 1
    nodes[:] = [nodes[slot] for slot in reversed(plan.order)]
    try:
        quiet().run(_op_by_op, nodes)
    except MemoryError as error:
        raise program.OutOfMemoryError(f"can't allocate memory: {error}") from None


def _op_by_op(last_first: list[Node]) -> None:
    while last_first:
        node = last_first.pop()  # popped, so that each value is freed after its last use
        step = node.step
        host = step.host
        if type(step) is GetOutput:
            node.value = node.inputs[0].value[step.index]
        elif host is None:
            program.run_alone(node, donate=step.host_in_place is not None and owns_first_input(node))
        else:
            if step.host_in_place is not None and owns_first_input(node) and owns_host_buffer(node.inputs[0]):
                host = step.host_in_place
            node.value = host(*[_on_host(each.value) for each in node.inputs], *node.scalars)
        node.inputs = ()


def _on_host(value: Any) -> Any:
    return value if type(value) in HOST_TYPES else np.asarray(value)
