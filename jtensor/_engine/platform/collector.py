"""Keeping an iteration's nodes and tape from setting off Python's garbage collector, with no change to its settings.

A collection starts whenever 700 more containers have been made than freed. An iteration would start several, survive
them, and so bring on full collections of the whole heap. So as it makes containers, it frees as much *ballast*. When
half is gone, a flush makes it again, at the price of one young collection. That bounds how long the user's cycles wait.
"""

from __future__ import annotations

import gc
import itertools
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

MAX_BALLAST = 2**15  # containers; half is enough for a training step of two thousand ops
SLACK = 256  # containers that may be made for nothing, so that a short iteration uses no ballast
NODES_BETWEEN_DROPS = 16  # with their tape, they make fewer containers than the slack leaves room for

# Empty dictionaries count as containers, but are not tracked, and so add nothing to the work of a collection.
_ballast: list[dict[None, None]] = []


def drop_ballast(coming: int = 0) -> None:
    """Bring the collector's count to zero, if it is high or will be after `coming` more containers."""
    if (count := gc.get_count()[0]) and count + coming > SLACK:
        del _ballast[-count:]


def with_drops(items: Sequence[T]) -> Iterator[T]:
    """Iterate for a loop that makes a container or two for each item."""

    def chunk(start: int) -> Sequence[T]:
        drop_ballast()
        return items[start : start + SLACK // 2]

    return itertools.chain.from_iterable(map(chunk, range(0, len(items), SLACK // 2)))


def refill_ballast() -> None:
    if (missing := MAX_BALLAST - len(_ballast)) >= MAX_BALLAST // 2 and gc.isenabled():
        gc.disable()  # Python 3.11 would collect after every 700
        try:
            _ballast.extend(map(dict.copy, itertools.repeat({}, missing)))
        finally:
            gc.enable()
