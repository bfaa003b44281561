"""Running a batch of pending nodes: finding its plan, and following the route that the plan chooses."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jtensor._engine.ir import ownership
from jtensor._engine.ir.block import Block, all_expanded, spliced
from jtensor._engine.ir.graph import Graph, Picker, picker
from jtensor._engine.ir.node import HOST_TYPES, GetOutput, Node, Padded, Step, Transfer, step_of, value_of
from jtensor._engine.numpy.threads import hold
from jtensor._engine.platform import memory
from jtensor._engine.policy.tuning import MAX_GRAPHS, MAX_VARIANTS
from jtensor._engine.runtime import buffers, checks, pending, recovery
from jtensor._engine.runtime.plan import Part, Plan, allowance, iterations, part_of
from jtensor._engine.runtime.program import Route, Scalars
from jtensor._engine.state import counters, quiet, settings
from jtensor._types.cache import LruCache, make_room
from jtensor._types.device import CPU

_family_of, _inputs_of, _scalars_of, _is_block = map(operator.attrgetter, ("family", "inputs", "scalars", "is_block"))


class _Work(NamedTuple):
    part: Part
    nodes: Picker  # for the part's slots, from the batch's nodes; a block's own stands in for its inner ops


class _Batch:
    """The structure of some pending nodes. Which of them are still referred to decides the plan.

    Its nodes are listed in this order: the pending ones, the outputs of the blocks among those, and the leaves.
    """

    def __init__(self, made: list[Node], steps: tuple[Step, ...], mentioned: tuple[Node, ...]) -> None:
        positions = dict(zip(dict.fromkeys([*made, *mentioned]), itertools.count()))
        wiring, mentions = list(map(positions.__getitem__, mentioned)), dict(zip(mentioned, itertools.count()))
        self._leaves, self._mentioned = (
            picker([mentions[leaf] for leaf in list(positions)[len(made) :]]),
            picker(wiring),
        )
        self.references = [ownership.ONLY_LISTED] * len(positions)
        self._slots: list[Any] = list(range(-len(positions), 0))  # of each node in the graph
        self._positions: list[int] = []  # of the node for each of the graph's slots
        self.reads_computed_frame, self.picks_computed = False, list[int]()
        read, outputs, families, sources = iter(wiring), itertools.count(len(steps)), list[Any](), list[Any]()
        for position in wiring:
            self.references[position] += 1
        for at, step in enumerate(steps):
            own = [self._slots[position] for position in itertools.islice(read, len(made[at].inputs))]
            if type(step) is not Block:
                self._slots[at] = len(sources)
                self._positions.append(at)
                self.picks_computed += [at] * (type(step) is GetOutput and own[0] < 0)
                families.append(step.family)
                sources.append(tuple(own))
            elif any(type(own[position]) is int for position in step.structure.frames):
                self.reads_computed_frame = True
                break
            else:
                graph, start = step.structure.graph, len(sources)
                slots = step.structure.slots(range(start, start + len(step.steps)), own)
                self._slots[at] = [slots[slot] for slot in step.structure.kept]
                self._positions += [at] * len(step.steps)
                self.references[at] += 1
                families += graph.families
                sources += [tuple(map(slots.__getitem__, each)) for each in graph.sources]
                for slot, position in zip(graph.outputs, outputs):
                    self._slots[position], self._positions[start + slot] = start + slot, position
                    self.references[position] += 1
        self._positions += range(len(made), len(positions))
        self._graph, self._made = Graph(tuple(families), tuple(sources), ()), len(made)
        self._work: dict[tuple[bool, ...], _Work | None] = {}

    def leaves_among(self, made: list[Node], mentioned: tuple[Node, ...]) -> tuple[Node, ...] | None:
        """Return the leaves if the nodes are wired as this batch's were. Checking that is quicker than finding out."""
        leaves = self._leaves(mentioned)
        is_alike = self._mentioned([*made, *leaves]) == mentioned and len(distinct := set(leaves)) == len(leaves)
        return leaves if is_alike and distinct.isdisjoint(made) else None

    def needed(self, steps: Sequence[Step], is_held: tuple[bool, ...]) -> _Work | None:
        """Return the ops that something outside the batch needs, if there are any."""
        work = self._work.get(is_held)
        if work is None and (ops := self._graph.ancestors(held := set(itertools.compress(self._slots, is_held)))):
            part = part_of(self._graph, steps, ops, held)
            make_room(self._work, MAX_VARIANTS)
            work = self._work[is_held] = _Work(part, picker(part.nodes(self._positions)))
        return work


class _Batches(list[_Batch]):
    """Those with the same families, latest first."""

    last_use = 0


batches: LruCache[_Batches] = LruCache(MAX_GRAPHS)


def _batch_of(nodes: list[Node], steps: tuple[Step, ...]) -> _Batch:
    """Find the batch of the pending nodes, and add its leaves to the list."""
    mentioned = tuple(itertools.chain.from_iterable(map(_inputs_of, nodes[: len(steps)])))
    key = tuple(map(_family_of, steps)), len(mentioned), settings.deterministic, settings.same_bits
    known = batches.get(key) or batches.add(key, _Batches())
    for batch in known:
        if (leaves := batch.leaves_among(nodes, mentioned)) is not None:
            nodes += leaves
            return batch
    known[:] = [_Batch(nodes, steps, mentioned), *known[: MAX_VARIANTS - 1]]
    nodes += known[0].leaves_among(nodes, mentioned) or ()
    return known[0]


def run(nodes: list[Node]) -> None:
    """Compute those of `nodes` that are still referred to. The caller must hold no other reference to them.

    A node that this leaves uncomputed, after an error or an interrupt, keeps its inputs and can be tried again.
    """
    checks.pack(nodes)
    try:
        _run(nodes, next(iterations))
    except memory.OutOfMemoryError:
        recovery.undo_writes(nodes, lambda writes: _run(writes, next(iterations)))
        raise


def _uncomputed(nodes: list[Node]) -> Iterator[bool]:
    return map(operator.is_, map(value_of, nodes), itertools.repeat(None))


def _run(nodes: list[Node], iteration: int) -> None:
    """After an error, the list holds what is left to compute."""
    nodes[:] = list(itertools.compress(nodes, _uncomputed(nodes)))
    count = len(nodes)
    if not count:
        return
    steps: Any = tuple(map(step_of, nodes))
    blocks = list(itertools.compress(range(count), map(_is_block, steps)))
    for at in blocks:
        nodes += nodes[at].outputs
    made, batch = len(nodes), _batch_of(nodes, steps)
    is_held = ownership.held_elsewhere(nodes, batch.references)
    if batch.picks_computed or any(_uncomputed(nodes[made:])):  # left by another thread, or by an earlier read
        _run(pending.take(nodes[made:]), iteration)
        _interpret([nodes[at] for at in batch.picks_computed], iteration)
        del nodes[count:]
        return _run(nodes, iteration)
    if batch.reads_computed_frame or any(map(is_held.__getitem__, blocks)):  # what a block keeps must be stored
        nodes[:] = all_expanded(nodes[:count])
        return _run(nodes, iteration)
    scalars = spliced(list(map(_scalars_of, nodes[:count])), blocks)
    steps = spliced(list(steps), blocks)
    sources = [nodes[at] for at in blocks]
    if (work := batch.needed(steps, is_held)) is not None:
        plan, steps, scalars = work.part.plan, work.part.ops(steps), work.part.ops(scalars)  # type: ignore[assignment]
        plan.captured_runs += any(source.step.is_captured for source in sources)  # type: ignore[attr-defined]
        route = _admitted(plan, plan.route(steps, scalars, iteration), steps, scalars, iteration)
        if route.program is None and blocks:
            nodes[:] = work.part.nodes(all_expanded(nodes[:count]) + nodes[made:])
            sources.clear()
        else:
            nodes[:] = work.nodes(nodes)
        checks.propagate(plan.graph, plan.reaches, nodes, route.program is not None)
        _follow(plan, route, steps, scalars, nodes, iteration)
    for source in sources:
        source.outputs, source.inputs = [], ()  # those that were not needed still refer to it
    nodes.clear()


def _admitted(plan: Plan, route: Route, steps: tuple[Step, ...], scalars: Scalars, iteration: int) -> Route:
    while route.program is not None and route.program.executable is None:
        route = plan.admit(route, steps) or plan.route(steps, scalars, iteration)
    return route


def _follow(
    plan: Plan, route: Route, steps: tuple[Step, ...], scalars: Scalars, nodes: list[Any], iteration: int
) -> None:
    route = _admitted(plan, route, steps, scalars, iteration)
    if route.program is not None:
        route.program.run(nodes, scalars, route.symbols)
        hold.count_down(route.time, True)
        if plan.device is not CPU:
            allowance.earn(route.time)
    elif not route.parts:
        counters.graphs_op_by_op += type(steps[0]) is not Transfer
        del nodes[len(steps) :]
        nodes.reverse()
        try:
            quiet().run(_interpret, nodes, iteration)
        except MemoryError as error:
            raise memory.translated(error) from None
        hold.count_down(route.time, False)
    for part, own_steps, own_scalars, own_route in route.parts:
        own = list(part.nodes(nodes))
        for slot in part.released:
            nodes[slot] = None
        try:
            _follow(part.plan, own_route, own_steps, own_scalars, own, iteration)
        except BaseException:
            nodes += own
            raise
        own.clear()


def _interpret(last_first: list[Node], iteration: int) -> None:
    """Run op by op. Nodes are popped, so that each value is freed after its last use."""
    while last_first:
        node = last_first[-1]
        step = node.step
        host = step.host
        if host is not None:
            if step.host_in_place is not None and ownership.may_overwrite_first_input(node):
                host = step.host_in_place
            node.value = host(*[_on_host(source) for source in node.inputs], *node.scalars)
        elif type(step) is GetOutput:
            node.value = node.inputs[0].value[step.index]
        elif type(step) is Transfer:
            node.value = step.function(node.inputs[0].value)
        else:
            del node
            _run_alone(last_first, iteration)
            continue
        node.inputs = ()
        del last_first[-1]


def _run_alone(last_first: list[Node], iteration: int) -> None:
    """Run the next op, which NumPy cannot, as a graph of its own."""
    alone = [last_first.pop()]
    while last_first and type(last_first[-1].step) is GetOutput and last_first[-1].inputs[0] is alone[0]:
        alone.append(last_first.pop())
    try:
        _run(alone, iteration)
    except BaseException:
        last_first += alone
        raise


def _on_host(node: Node) -> Any:
    if type(node.value) is Padded:
        buffers.make_exact([node], CPU)
    return node.value if type(node.value) in HOST_TYPES else np.asarray(node.value)
