"""A graph with its outputs and donations chosen, at all its sizes. It keeps the history that the policy goes by."""

from __future__ import annotations

import collections
import itertools
import math
import operator
import weakref
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from jtensor._engine.ir.graph import Graph, Picker, picker
from jtensor._engine.ir.node import GetOutput, Step, Transfer, machine_of
from jtensor._engine.platform import forking
from jtensor._engine.policy import cost, partition, tiering
from jtensor._engine.policy.buckets import Sizes
from jtensor._engine.policy.tiering import Account, Allowance, Demand, Estimate, ShapeHistory, Tier
from jtensor._engine.policy.tuning import ACCELERATOR, MAX_GRAPHS, MAX_SHAPES, MAX_VARIANTS, REPEATS
from jtensor._engine.runtime.donation import donations
from jtensor._engine.runtime.padded_programs import PaddedPrograms, Shape
from jtensor._engine.runtime.program import Call, Program, Route, Scalars
from jtensor._engine.state import settings
from jtensor._engine.xla import cpu_fallback
from jtensor._types.cache import LruCache, make_room

allowance = Allowance(ACCELERATOR)
iterations = itertools.count()  # numbers each flush, and each iteration of a loop within one
_refused: weakref.WeakSet[Any] = weakref.WeakSet()  # the families that their device's plugin has no lowering for

_time_alone, _time_fused = operator.attrgetter("time_alone"), operator.attrgetter("time_fused")
_inputs_of, _sizes_of, _shape_of = map(operator.attrgetter, ("inputs", "sizes", "shape"))


class Part(NamedTuple):
    """Some ops of a larger graph, as a plan of their own."""

    plan: Plan
    ops: Picker  # from the larger graph's
    nodes: Picker  # for each of the plan's slots
    released: list[int]  # the slots that no later part reads


def part_of(graph: Graph, steps: Sequence[Step], ops: list[int], held: Collection[int]) -> Part:
    """`held` has the slots that something other than these ops will read."""
    own, slots = graph.subgraph(ops, held)
    own_steps = tuple(map(steps.__getitem__, ops))
    # An earlier part's result is donated only to a write into it, or equal layers would differ in donations.
    written = {sources[0] for step, sources in zip(own_steps, own.sources) if step.host_in_place is not None}
    leaves = range(len(ops) - len(slots), 0)
    unreachable = {leaf for leaf in leaves if slots[leaf] not in held and (slots[leaf] < 0 or leaf in written)}
    donated = donations(own, own_steps, unreachable)
    key = own, tuple(donated.items()), settings.deterministic, settings.same_bits
    return Part(plans.get(key) or plans.add(key, Plan(own, own_steps, donated)), picker(ops), picker(slots), [])


class Plan:
    def __init__(self, graph: Graph, steps: tuple[Step, ...], donated: dict[int, int]) -> None:
        self.graph, self._donations, self.last_use = graph, donated, 0
        self.device, self._machine = steps[0].device, machine_of(steps[0].device)
        readers = {
            leaf: (slot, at) for slot, own in enumerate(graph.sources) for at, leaf in enumerate(own) if leaf < 0
        }
        self._pick_readers = picker([readers[~index][0] for index in range(len(readers))])  # an op that reads each leaf
        self._read_at = [readers[~index][1] for index in range(len(readers))]
        self._pick_sized = picker([slot for slot, step in enumerate(steps) if step.sizes])
        self._ops = [slot for slot, step in enumerate(steps) if type(step) is not GetOutput]
        costs = [step.cost for step in steps]
        self._call_time = cost.call_time(len(readers) + len(graph.outputs))
        self._compiling = cost.compile_time(costs, [step.cost for step in dict.fromkeys(steps)])
        self._programs: dict[Sizes, Program] = {}  # for exact shapes
        self._parts: list[Part] = []
        self.reaches: dict[Any, Any] = {}  # for `checks.propagate`
        self._is_whole = True  # whether it may have a program of its own
        self._is_loop = False  # whether its parts are iterations
        self.captured_runs = 0.0  # those that a replay has been part of
        self._had_allowance = allowance.is_left()
        self.forget_shapes()
        kinds = [(step.device, type(step) is Transfer) for step in steps] if len(self._ops) > 1 else []
        if len(set(kinds)) > 1:
            self._parts, self._is_whole = self._split(steps, partition.by_kind(kinds, graph.sources)), False
        elif type(steps[0]) is Transfer:
            self._is_whole = False
        elif not self._cut_around_refused(steps):
            positions, is_final, self._is_loop = partition.cuts(
                steps, graph.families, costs, graph.sources, self._machine
            )
            self._cut(steps, positions, is_final)

    def forget_shapes(self) -> None:
        self._history = ShapeHistory()
        self._padded = PaddedPrograms(self._machine, self._history, self._call_time, self._compiling)
        self._latest: Shape | None = None
        self._changes: tuple[bool, ...] = ()  # for each op, whether its sizes differed between the last two shapes
        self._steady_changes = 0  # how many shapes in a row have differed in just those ops
        self._by_change: dict[tuple[tuple[bool, ...], bool], list[Part]] = {}

    # Parts

    def _cut(self, steps: Sequence[Step], positions: Sequence[int], is_final: bool) -> None:
        edges = sorted({0, len(steps), *(position for position in positions if position <= self._ops[-1])})
        if len(edges) > 2:
            self._parts = self._split(steps, [list(range(*pair)) for pair in itertools.pairwise(edges)])
            self._is_whole = not is_final

    def _cut_around_refused(self, steps: Sequence[Step]) -> bool:
        refused = [slot for slot in self._ops if steps[slot].family in _refused] if _refused else []
        self._cut(steps, [*refused, *(slot + 1 for slot in refused)], is_final=True)
        return bool(refused)

    def _split(self, steps: Sequence[Step], groups: list[list[int]]) -> list[Part]:
        leaves = set(range(-len(self._read_at), 0))
        held, read_later = {*self.graph.outputs, *leaves.difference(self._donations.values())}, set[int]()
        parts, getters = [], collections.defaultdict(list)
        for slot in set(range(len(steps))).difference(self._ops):  # these stay with the op whose outputs they take
            getters[self.graph.sources[slot][0]].append(slot)
        for group in reversed(groups):
            if not (own := [slot for slot in group if type(steps[slot]) is not GetOutput]):
                continue
            ops = [slot for op in own for slot in (op, *sorted(getters[op]))]
            part = part_of(self.graph, steps, ops, held)
            slots = part.nodes([*range(len(steps)), *sorted(leaves)])
            parts.append(part._replace(released=[slot for slot in slots if slot not in read_later]))
            read_later.update(slots[len(ops) :])
            held.update(slots[len(ops) :])
        return parts[::-1]

    def _changing_apart(self, steps: Sequence[Step], can_pad: bool) -> list[Part]:
        if self._steady_changes < REPEATS - 1 or settings.same_bits:
            return []
        key = self._changes, can_pad
        if key not in self._by_change:
            if len(self._by_change) >= MAX_VARIANTS:
                return []
            groups = partition.by_change(self._changes, [step.cost for step in steps], self.graph.sources, can_pad)
            self._by_change[key] = self._split(steps, groups)
        return self._by_change[key]

    def _in_parts(self, parts: list[Part], steps: Sequence[Step], scalars: Scalars, iteration: int) -> Route:
        """Route every part before any runs, so that those which need programs compile side by side."""
        routes = []
        for part in parts:
            own, iteration = part.ops(steps), next(iterations) if self._is_loop else iteration
            own_scalars = part.ops(scalars)
            routes.append((part, own, own_scalars, part.plan.route(own, own_scalars, iteration)))
        return Route(sum(route.time for *_, route in routes), parts=routes)

    # Tiering

    def _shape(self, steps: tuple[Step, ...]) -> Shape:
        latest = self._latest
        if latest is not None and latest.call.steps == steps:
            return latest
        leaves = list(map(operator.getitem, map(_inputs_of, self._pick_readers(steps)), self._read_at))
        sizes = tuple(itertools.chain(*map(_shape_of, leaves), *map(_sizes_of, self._pick_sized(steps))))
        if latest is not None and latest.sizes != sizes:
            changes = tuple(map(operator.is_not, steps, latest.call.steps))
            self._changes, self._steady_changes = changes, self._steady_changes * (changes == self._changes) + 1
        call = Call(self.graph, steps, leaves, self._donations)
        self._latest = Shape(call, sizes, sum(map(_time_alone, steps)), sum(map(_time_fused, steps)))
        return self._latest

    def route(self, steps: tuple[Step, ...], scalars: Scalars, iteration: int) -> Route:
        """Decide how this run goes, and start any compilation that has come to pay."""
        if not self._is_whole:
            return self._in_parts(self._parts, steps, scalars, iteration)
        shape, mode = self._shape(steps), settings.mode if forking.process.compiles else "eager"
        demand = tiering.demand(mode, self._machine, steps[0].host is None and len(self._ops) == 1, settings.same_bits)
        if demand is Demand.NEVER:
            return Route(shape.alone)
        exact = self._programs.get(shape.sizes)
        if exact is not None and (exact.is_due() or demand is Demand.ALWAYS):
            return Route(exact.time, exact)
        account = self._history.note(shape.sizes, iteration)
        is_changing = self._history.is_changing(self._machine)
        route = self._padded.ready(shape, scalars) if is_changing else None
        if route and route.time > shape.alone and self._machine.interprets and demand is not Demand.ALWAYS:
            route = None
        if route is None and is_changing and (parts := self._changing_apart(steps, self._padded.can_pad(shape))):
            return self._in_parts(parts, steps, scalars, iteration)
        if route is None and self._parts and demand is not Demand.ALWAYS:
            route = self._in_parts(self._parts, steps, scalars, iteration)
        return self._improved(route, shape, scalars, demand, account, is_changing)

    def _improved(
        self,
        stand_in: Route | None,
        shape: Shape,
        scalars: Scalars,
        demand: Demand,
        account: Account,
        is_changing: bool,
    ) -> Route:
        """Count the run's overhead towards a bucket's program and an exact one. Return the route that it is to take."""
        route, machine = stand_in or Route(shape.alone), self._machine
        has_allowance = self._had_allowance if demand is Demand.FIRST_SIGHT else allowance.is_left()
        is_allowed = stand_in is None and demand is not Demand.ALWAYS and has_allowance and not machine.interprets
        at_once = is_allowed or (stand_in is None and demand is Demand.ALWAYS)
        if tiering.is_awaited(self.captured_runs, route.time, self._call_time + shape.fused) and route.parts:
            at_once, self.captured_runs = not machine.interprets and demand is Demand.BREAK_EVEN, -math.inf
        if demand is Demand.FIRST_SIGHT and not at_once:
            return route
        wants_bucket = is_changing and route.program is None and self._padded.can_pad(shape)
        if wants_bucket and (padded := self._padded.first(shape, scalars, route.time, at_once)) is not None:
            allowance.spent += self._compiling * is_allowed
            return padded
        if is_changing and is_allowed:  # op by op, only what cannot be padded compiles at each new shape
            at_once = is_allowed = False
        account.add(estimate := Estimate(route.time, self._call_time + shape.fused, self._compiling))
        tier = tiering.tier(estimate, account, machine, at_once)
        if tier is Tier.FALLBACK or shape.sizes in self._programs:
            return route
        account.spend(self._compiling, machine)
        allowance.spent += self._compiling * is_allowed
        make_room(self._programs, MAX_SHAPES)
        exact = self._programs[shape.sizes] = Program(shape.call, scalars, tier, estimate, None)
        return Route(exact.time, exact) if tier is Tier.NOW else route

    def admit(self, route: Route, steps: tuple[Step, ...]) -> Route | None:
        """Wait for a route's program. Return the route to take, or None if one is to be chosen again."""
        assert route.program is not None
        if route.symbols:
            return route if self._padded.admit(route.program, self._shape(steps).sizes) else None
        try:
            route.program.wait()
        except Exception as error:
            if not cpu_fallback.is_refusal(error, self.device):
                raise
            if len(self._ops) == 1:
                route.program.fall_back_to_cpu(error)
                _refused.add(steps[0].family)
                return route
            self._programs.clear()
            # Op by op finds which ops the plugin refuses. The graph is then cut around those.
            return None if self._cut_around_refused(steps) else Route(self._shape(steps).alone)
        return route


plans: LruCache[Plan] = LruCache(MAX_GRAPHS)
