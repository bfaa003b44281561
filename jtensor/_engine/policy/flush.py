"""When pending work is flushed before anything reads it."""

from __future__ import annotations

import collections
import operator
from collections.abc import Hashable, Sequence
from typing import Any

from jtensor._engine.policy import tuning
from jtensor._types.device import CPU


def anchor(families: Sequence[Hashable]) -> Hashable:
    """Return the rarest kind of op that is still recurring. It comes once in an iteration, so it can end each flush."""
    counts = collections.Counter(families)
    recurring = [family for family in families[-len(families) // 2 :] if counts[family] > 1]
    return min(recurring, key=counts.__getitem__, default=families[-1])


def should_flush(load: float, nodes: int, is_training_step: bool, is_at_anchor: bool) -> bool:
    """`load` is in budgets. `is_at_anchor` is whether the latest op is the one that is to end each flush."""
    if is_training_step and load < tuning.TRAINING_BUDGETS and nodes < tuning.PROCESSOR.node_budget:
        return False
    return load >= (1 if is_at_anchor else tuning.LATEST_FLUSH)


def should_flush_after_backward(steps: Sequence[Any], load: float) -> bool:
    """A device then works while the host records the update. On the CPU, a heavy pass gets its program sooner."""
    if not steps or steps[-1].device is CPU:
        return load >= 1
    return sum(map(operator.attrgetter("time_fused"), steps)) > tuning.EARLY_START
