"""What running and compiling cost, estimated from counts and sizes alone so that a seeded run repeats bit for bit."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from jtensor._engine.policy import tuning
from jtensor._engine.policy.tuning import FLOPS_PER_ELEMENT, HOST_CALL, PROCESSOR, PROGRAM_CALL, Machine


@dataclass(slots=True)
class Cost:
    primitives: int = 0  # in the step's program
    calls: float = 0  # primitives run, counting each iteration of a loop
    elements: float = 0  # that the primitives pass over
    host_elements: float = 0  # the same, weighted by how slow NumPy is at each primitive
    flops: float = 0  # of matmuls, which fusing does not speed up
    xla_delay: float = 0  # nanoseconds that XLA's CPU code loses on primitives that it is slow at, such as sorts
    convolutions: float = 0
    elementwise: bool = False

    @classmethod
    def of_copy(cls, elements: int) -> Cost:
        return cls(1, 1, elements, elements)

    def __add__(self, other: Cost) -> Cost:
        return self._plus(other, 1, other.primitives)

    def repeated(self, iterations: int) -> Cost:
        """Return the cost of a loop with this body."""
        return Cost()._plus(self, iterations, self.primitives + tuning.COMPLEX_PRIMITIVE)

    def _plus(self, other: Cost, times: int, primitives: int) -> Cost:
        return Cost(
            self.primitives + primitives,
            self.calls + other.calls * times,
            self.elements + other.elements * times,
            self.host_elements + other.host_elements * times,
            self.flops + other.flops * times,
            self.xla_delay + other.xla_delay * times,
            self.convolutions + other.convolutions * times,
        )

    def scaled(self, count: int) -> Cost:
        """Return the cost of an elementwise step, traced on scalars, over `count` elements."""
        return Cost(self.primitives, self.calls, self.elements * count, self.host_elements * count, elementwise=True)

    def host_time(self) -> float:
        return self.calls * HOST_CALL + self.host_elements * PROCESSOR.element + self.flops / FLOPS_PER_ELEMENT

    def prefers_host(self) -> bool:
        return self.xla_delay > tuning.SPLIT + 4 * self.host_time()

    def on(self, machine: Machine, on_host: bool) -> tuple[float, float, float]:
        """Return the share of the pending-work budget that the step takes, its time op by op, and its time fused."""
        elements, matmuls = self.elements, self.flops * machine.flop
        load = max((elements + self.flops / FLOPS_PER_ELEMENT) / machine.work_budget, 1 / machine.node_budget)
        if self.elementwise and load * tuning.FUSED_RUN > 1:
            load = 1 / tuning.FUSED_RUN
        delay = self.xla_delay if machine.interprets else 0
        if not on_host:
            alone = PROGRAM_CALL + elements * machine.element + delay
        else:
            alone = self.calls * HOST_CALL + self.host_elements * machine.element
            if elements > tuning.MAPPED * self.calls:
                alone *= tuning.PAGE_FAULTS
        return load, 2 * HOST_CALL + alone + matmuls, elements * machine.fused_element + matmuls + delay


def call_time(buffers: int) -> float:
    """Return what calling a program with this many arguments and results takes, beside its work."""
    return PROGRAM_CALL + buffers * tuning.PROGRAM_BUFFER


def compile_time(costs: Iterable[Cost], distinct: Iterable[Cost]) -> float:
    """`costs` are those of a program's steps, and `distinct` leaves out the steps that come again."""
    primitives = sum(cost.primitives + tuning.COMPLEX_PRIMITIVE * min(cost.convolutions, 2) for cost in distinct)
    steps = sum(1 for cost in costs if cost.primitives)
    return tuning.COMPILE_BASE + steps * tuning.COMPILE_STEP + primitives * tuning.COMPILE_PRIMITIVE
