"""Whether a graph is compiled. One rule serves exact shapes and buckets.

A program that does not exist yet has an `Account`, to which each run adds its *overhead*: the time that the program
would have saved. It is compiled once that is a fixed share of its compile time, which bounds the total of those.
"""

from __future__ import annotations

import collections
import enum
import operator
from dataclasses import dataclass
from typing import NamedTuple

from jtensor._engine.policy import tuning
from jtensor._engine.policy.buckets import Sizes
from jtensor._engine.policy.tuning import Machine
from jtensor._types.cache import make_room


class Tier(enum.Enum):
    FALLBACK = "run as before: op by op, in parts, or on a larger bucket's program"
    BACKGROUND = "run as before, and compile on another thread"
    NOW = "compile, and wait for the program"


class Demand(enum.Enum):
    NEVER = "the graph runs op by op"
    FIRST_SIGHT = "it keeps to the way in which it first runs"
    BREAK_EVEN = "it is compiled when that pays"
    ALWAYS = "it waits for a program"


def demand(mode: str, machine: Machine, is_lone_op_without_numpy: bool, same_bits: bool) -> Demand:
    """With `same_bits`, the CPU only interprets: NumPy's results are the same however a graph is cut."""
    if is_lone_op_without_numpy or mode == "compile":
        return Demand.ALWAYS
    if mode == "eager" or (same_bits and machine.interprets):
        return Demand.NEVER
    return Demand.FIRST_SIGHT if same_bits else Demand.BREAK_EVEN


class Estimate(NamedTuple):
    """Nanoseconds for one run without a program, for one with it, and for compiling it."""

    fallback: float
    compiled: float
    compiling: float

    @property
    def overhead(self) -> float:
        return max(self.fallback - self.compiled, 0)


@dataclass(slots=True)
class Account:
    runs: int = 0
    overhead: float = 0.0

    def add(self, estimate: Estimate) -> None:
        self.runs += 1
        self.overhead += estimate.overhead

    def spend(self, compiling: float, machine: Machine) -> None:
        self.overhead = max(self.overhead - machine.patience * compiling, 0)


@dataclass(slots=True)
class Allowance:
    """The compile time that a kind of device may spend on graphs that have no overhead yet. Running refills it."""

    machine: Machine
    spent: float = 0.0

    def is_left(self) -> bool:
        return self.spent < self.machine.allowance

    def earn(self, run_time: float) -> None:
        self.spent = max(self.spent - run_time / self.machine.patience, 0)


def tier(estimate: Estimate, account: Account, machine: Machine, at_once: bool = False) -> Tier:
    """`account` includes this run. A program that is demanded, or that the allowance pays for, is made `at_once`."""
    if at_once or estimate.overhead >= estimate.compiling:
        return Tier.NOW
    share = machine.patience if account.runs >= tuning.REPEATS else 1
    if account.overhead < share * estimate.compiling:
        return Tier.FALLBACK
    # Fusion changes rounding, so on the CPU a program must take over at the same run, however long it compiles.
    return Tier.NOW if machine.interprets else Tier.BACKGROUND


def is_awaited(captured_runs: float, in_parts: float, whole: float) -> bool:
    """A user of `compile` waits once for a whole program, when it is known whether the sizes change."""
    return captured_runs >= tuning.REPEATS and in_parts > whole + tuning.SPLIT / 2


class ShapeHistory:
    """The sizes at which a graph has lately come, each with the account of a program for exactly those.

    The stages of a network give one graph several shapes within an iteration, and that is no change.
    """

    def __init__(self) -> None:
        self._known: dict[Sizes, tuple[Account, int]] = {}  # with the iteration in which each first came; latest last
        self._iterations_with_new_sizes, self._last_iteration = 0, -1

    def note(self, sizes: Sizes, iteration: int) -> Account:
        known = self._known.pop(sizes, None)
        if known is None:
            known = Account(), iteration
            self._iterations_with_new_sizes += iteration != self._last_iteration
            self._last_iteration = iteration
            make_room(self._known, tuning.MAX_SHAPES)
        self._known[sizes] = known
        return known[0]

    def examples(self) -> list[Sizes]:
        """Return the latest sizes, and from each of a few other iterations the sizes that are most like them."""
        by_iteration = collections.defaultdict(list)
        for sizes, (_, iteration) in reversed(self._known.items()):
            by_iteration[iteration].append(sizes)
        latest, groups = next(reversed(self._known)), list(by_iteration.values())[: tuning.MAX_VARIANTS // 2]
        return [min(group, key=lambda sizes: sum(map(operator.ne, sizes, latest))) for group in groups]

    def is_changing(self, machine: Machine) -> bool:
        """An accelerator would compile at each new shape. The CPU's budget makes each stage of a network a flush."""
        return self._iterations_with_new_sizes >= tuning.REPEATS + (1 if machine.interprets else -1)
