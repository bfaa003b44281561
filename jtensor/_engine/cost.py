"""What running and compiling cost, estimated from counts and sizes alone so that a seeded run repeats bit for bit.

Times are in nanoseconds on a two-core x86-64 machine. Only their ratios matter.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

WORK_BUDGET = 1e8  # element operations
NODE_BUDGET = 600
FUSED_RUN = 12  # elementwise ops that fit a budget however large they are, since fused they are one pass
BYTE_BUDGET = 2**28  # of data made on the host since the last flush
FLOPS_PER_ELEMENT = 50  # a matrix product's flops that take as long as one element operation

HOST_CALL = 1_000  # one NumPy call
HOST_NODE = 2_000  # the evaluator's own time for a node
HOST_ELEMENT = 0.5
FUSED_ELEMENT = 0.08
PROGRAM_CALL = 100_000
PROGRAM_BUFFER = 4_000  # one argument or result of a program
COMPILE_BASE = 40e6
COMPILE_PRIMITIVE = 2e6
RUNS_OF_CHANGING = 80  # after which a graph whose sizes change is taken to go on
LOOP_PRIMITIVES = 20  # a loop takes as long to compile as this many primitives
SPLIT = 1_000_000  # what splitting a program in two is taken to lose
LARGE_PRODUCT = 1e9  # flops
TINY = 7_500  # up to here, computing an op costs no more than recording it and finding its program


@dataclass(slots=True)
class Cost:
    primitives: int = 0  # in the step's program
    calls: float = 0  # primitives run, counting each turn of a loop
    elements: float = 0  # that the primitives pass over
    host_elements: float = 0  # the same, weighted by how slow NumPy is at each primitive
    flops: float = 0  # of matrix products, which fusing does not speed up
    xla_delay: float = 0  # nanoseconds that XLA's CPU code loses on primitives that it is slow at, such as sorts
    convolutions: float = 0
    elementwise: bool = False

    @classmethod
    def of_copy(cls, elements: int) -> Cost:
        return cls(1, 1, elements, elements)

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.primitives + other.primitives,
            self.calls + other.calls,
            self.elements + other.elements,
            self.host_elements + other.host_elements,
            self.flops + other.flops,
            self.xla_delay + other.xla_delay,
            self.convolutions + other.convolutions,
        )

    def repeated(self, turns: int) -> Cost:
        """Return the cost of a loop with this body."""
        return Cost(
            self.primitives + LOOP_PRIMITIVES,
            self.calls * turns,
            self.elements * turns,
            self.host_elements * turns,
            self.flops * turns,
            self.xla_delay * turns,
            self.convolutions * turns,
        )

    def scaled(self, count: int) -> Cost:
        """Return the cost of an elementwise step, traced on scalars, over `count` elements."""
        return Cost(self.primitives, self.calls, self.elements * count, self.host_elements * count, elementwise=True)

    def work(self) -> float:
        """Return the cost in element operations."""
        return self.elements + self.flops / FLOPS_PER_ELEMENT

    def load(self) -> float:
        """Return the share of the pending-work budget that the step takes."""
        share = max(self.work() / WORK_BUDGET, 1 / NODE_BUDGET)
        return min(share, 1 / FUSED_RUN) if self.elementwise else share

    def host_time(self) -> float:
        return self.calls * HOST_CALL + self.host_elements * HOST_ELEMENT

    def prefers_host(self) -> bool:
        return self.xla_delay > SPLIT + 2 * self.host_time()

    def is_tiny(self) -> bool:
        return self.host_time() + self.flops / FLOPS_PER_ELEMENT <= TINY


def compile_time(costs: Sequence[Cost]) -> float:
    return COMPILE_BASE + COMPILE_PRIMITIVE * sum(cost.primitives for cost in costs)


def time_alone(cost: Cost, on_host: bool) -> float:
    """Estimate one step run by itself, leaving out its matrix products."""
    return HOST_NODE + (cost.host_time() if on_host else PROGRAM_CALL + cost.elements * HOST_ELEMENT)


def time_fused(costs: Sequence[Cost], buffers: int) -> float:
    """Estimate the steps run as one program, leaving out their matrix products."""
    return PROGRAM_CALL + buffers * PROGRAM_BUFFER + FUSED_ELEMENT * sum(cost.elements for cost in costs)


def runs_before_compiling(break_even: float, is_changing: bool) -> float:
    """A graph that has come three times tends to go on, so it is compiled well before that would break even.

    One whose sizes change needs a program for each range of them, and may be a short generation: it must show more.
    """
    if is_changing:
        return min(break_even, max(RUNS_OF_CHANGING, break_even / 16))
    return min(break_even / 2, max(3, break_even / 16))


def mostly_large_products(costs: Sequence[Cost]) -> bool:
    flops = [cost.flops for cost in costs if not cost.convolutions]
    return sum(each for each in flops if each >= LARGE_PRODUCT) > 0.95 * sum(flops)
