"""The programs of a graph whose sizes change: a symbolic trace for each pattern of sizes, and a program per bucket."""

from __future__ import annotations

import logging
import operator
from typing import NamedTuple

from jtensor._engine.family import with_shapes
from jtensor._engine.policy import buckets, tiering
from jtensor._engine.policy.buckets import Sizes, Work
from jtensor._engine.policy.tiering import Account, Estimate, ShapeHistory, Tier
from jtensor._engine.policy.tuning import BUCKET_LADDER, MAX_SHAPES, MAX_VARIANTS, PADDED_SLOWNESS, Machine
from jtensor._engine.runtime.program import Bucket, Call, Program, Route, Scalars
from jtensor._engine.state import counters, settings
from jtensor._engine.tracing.pattern import Pattern
from jtensor._engine.xla.padding.symbolic_graph import SymbolicGraph
from jtensor._types.cache import make_room

log = logging.getLogger("jtensor.compile")


class Shape(NamedTuple):
    """A graph's sizes in one run, and the estimates at those."""

    call: Call
    sizes: Sizes  # of the leaves, and then the steps' own
    alone: float  # op by op
    fused: float  # an exact program's work, without its call


class _Variant:
    """A graph at the sizes that match one pattern."""

    def __init__(self, call: Call, examples: list[Sizes]) -> None:
        self.pattern = Pattern(examples)
        self.programs: dict[Sizes, Program] = {}
        self.accounts: dict[Sizes, Account] = {}  # of the buckets for which a coarser one stands in
        self.symbolic: SymbolicGraph | None = None  # if it cannot be padded
        graph = call.graph._replace(sizes=tuple(step.sizes for step in call.steps))
        sizes = iter(self.pattern.sizes)
        leaves = with_shapes(call.leaves, sizes)
        try:
            if self.pattern.env.symbols and not any(call.steps[slot].getters for slot in graph.outputs):
                self.symbolic = SymbolicGraph(graph.with_sizes(sizes), leaves, self.pattern.env)
        except Exception as error:
            self.give_up(error)

    def give_up(self, error: Exception) -> None:
        """Exact shapes are always right, so whatever keeps a graph from being padded only costs time."""
        self.symbolic, self.programs = None, {}
        counters.graphs_not_padded += 1
        with_traceback = log.isEnabledFor(logging.DEBUG)
        log.info("a graph whose sizes change runs at exact shapes: %.300r", error, exc_info=with_traceback)


class _Match(NamedTuple):
    variant: _Variant
    symbolic: SymbolicGraph
    symbols: Sizes
    needed: Sizes  # the least that a bucket's sizes may be
    work: Work


class PaddedPrograms:
    def __init__(self, machine: Machine, history: ShapeHistory, call_time: float, compiling: float) -> None:
        self._machine, self._history, self._call_time, self._compiling = machine, history, call_time, compiling
        self._variants: list[_Variant] = []
        self._account = Account()  # shared by all the sizes that have no program

    def can_pad(self, shape: Shape) -> bool:
        """Return False if these sizes are known to need exact programs."""
        known = next((each for each in self._variants if each.pattern.match(shape.sizes) is not None), None)
        return len(self._variants) < MAX_VARIANTS if known is None else known.symbolic is not None

    def _match(self, shape: Shape) -> _Match | None:
        for variant in self._variants:
            if (symbols := variant.pattern.match(shape.sizes)) is not None:
                if (symbolic := variant.symbolic) is None:
                    break
                needed = tuple(map(operator.add, symbols, symbolic.growth))
                return _Match(variant, symbolic, symbols, needed, symbolic.true_work(symbols))
        return None

    def _time(self, shape: Shape, match: _Match, bucket: Sizes) -> float:
        ratio = match.symbolic.padded_work(bucket).time(self._machine) / (match.work.time(self._machine) or 1)
        return self._call_time + PADDED_SLOWNESS * shape.fused * ratio

    def ready(self, shape: Shape, scalars: Scalars) -> Route | None:
        """Return the quickest program that holds these sizes within the bound on padding, if any is due."""
        match = self._match(shape)
        if match is None:
            return None
        routes = [
            Route(self._time(shape, match, bucket) + program.padding_time, program, match.symbols)
            for bucket, program in match.variant.programs.items()
            if all(map(operator.le, match.needed, bucket))
            and buckets.is_bounded(match.work, match.symbolic.padded_work(bucket), self._machine)
            and program.is_due()
        ]
        if not routes or settings.same_bits:  # the oldest is the one that these sizes had before
            return next(iter(routes), None)
        best = min(routes, key=operator.itemgetter(0))
        return self._refined(shape, scalars, match, best) or best

    def _refined(self, shape: Shape, scalars: Scalars, match: _Match, stand_in: Route) -> Route | None:
        bucket = tuple([buckets.round_up(size, *BUCKET_LADDER[-2]) for size in match.needed])
        accounts = match.variant.accounts
        if bucket in match.variant.programs:
            return None
        if len(accounts) > MAX_SHAPES * MAX_VARIANTS:
            accounts.clear()
        account = accounts.get(bucket) or accounts.setdefault(bucket, Account())
        time = self._time(shape, match, bucket) + (stand_in.program.padding_time if stand_in.program else 0)
        account.add(estimate := Estimate(stand_in.time, time, self._compiling))
        tier = tiering.tier(estimate, account, self._machine)
        return None if tier is Tier.FALLBACK else self._compile(shape, scalars, match, bucket, tier, account)

    def first(self, shape: Shape, scalars: Scalars, fallback: float, at_once: bool) -> Route | None:
        """Count a run that no program serves. Start one if that pays, and return it if this run is to wait for it."""
        # The first program waits longest: it needs the symbolic trace too, and this may be one short generation.
        compiling = self._compiling * (1 if self._variants else 2)
        self._account.add(estimate := Estimate(fallback, self._call_time + PADDED_SLOWNESS * shape.fused, compiling))
        tier = tiering.tier(estimate, self._account, self._machine, at_once)
        if tier is Tier.FALLBACK:
            return None
        if all(variant.pattern.match(shape.sizes) is None for variant in self._variants):
            self._account.spend(compiling - self._compiling, self._machine)
            self._variants.append(_Variant(shape.call, self._history.examples()))
        if (match := self._match(shape)) is None:
            return None
        ladder = buckets.ladder(match.needed, match.work, match.symbolic.padded_work, self._machine)
        if not ladder:
            match.variant.give_up(ValueError("its padding would be out of bounds"))
            return None
        bucket = ladder[0] if at_once else buckets.choose(ladder, lambda own: self._time(shape, match, own), fallback)
        if (program := match.variant.programs.get(bucket)) is not None:
            return Route(self._time(shape, match, bucket), program, match.symbols) if at_once else None
        return self._compile(shape, scalars, match, bucket, tier, self._account)

    def _compile(
        self, shape: Shape, scalars: Scalars, match: _Match, bucket: Sizes, tier: Tier, account: Account
    ) -> Route | None:
        programs, estimate = match.variant.programs, Estimate(0, self._time(shape, match, bucket), self._compiling)
        account.spend(self._compiling, self._machine)
        make_room(programs, MAX_SHAPES)
        try:
            program = programs[bucket] = Program(shape.call, scalars, tier, estimate, Bucket(match.symbolic, bucket))
        except Exception as error:
            match.variant.give_up(error)
            return None
        return Route(estimate.compiled, program, match.symbols) if tier is Tier.NOW else None

    def admit(self, program: Program, sizes: Sizes) -> bool:
        """Wait for a program, and return whether it serves these sizes: lowering may have failed, or added guards."""
        for variant in self._variants:
            if program in variant.programs.values():
                try:
                    program.wait()
                except Exception as error:
                    variant.give_up(error)
                    return False
                counters.graphs_padded += 1
                return variant.pattern.match(sizes) is not None
        return False
