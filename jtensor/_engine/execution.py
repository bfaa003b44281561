"""How a batch of pending nodes runs: op by op, or as one XLA program."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jtensor._engine import forking, ownership, program
from jtensor._engine.graph import Plan, graph_of
from jtensor._engine.node import HOST_TYPES, GetOutput, HostArray, Node, value_of
from jtensor._engine.state import counters, quiet, settings
from jtensor._types.device import CPU


def uncomputed_ancestors(wanted: Iterable[Node]) -> list[Node]:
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


def run(nodes: list[Node]) -> None:
    """Compute those of `nodes` that are still referred to. The caller must hold no other reference to them.

    A node that this leaves uncomputed, after an error or an interrupt, keeps its inputs and can be tried again.
    """
    nodes[:] = list(itertools.compress(nodes, _uncomputed(nodes)))
    count = len(nodes)
    if not count:
        return
    graph = graph_of(nodes)
    if any(_uncomputed(nodes[count:])):
        run(uncomputed_ancestors(nodes[count:]))
        del nodes[count:]
        run(nodes)
    elif len(graph.devices) > 1:
        # Only the CPU feeds other devices within a graph, so it goes first.
        devices = sorted(graph.devices, key=lambda device: device is not CPU)
        parts = [[node for node in nodes[:count] if node.step.device is device] for device in devices]
        nodes.clear()
        for part in parts:
            run(part)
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
            program.run_alone(node, donate=step.host_in_place is not None and ownership.is_last_reader(node))
        else:
            if step.host_in_place is not None and ownership.may_overwrite_first_input(node):
                host = step.host_in_place
            node.value = host(*[_on_host(each.value) for each in node.inputs], *node.scalars)
        node.inputs = ()


def _on_host(value: Any) -> HostArray:
    return value if type(value) in HOST_TYPES else np.asarray(value)
