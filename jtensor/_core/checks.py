"""Checks on values. On the CPU they raise at the call; on an accelerator, by the next read."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jtensor._core.access import host_array, read
from jtensor._core.base import Tensor
from jtensor._core.staging import is_traced
from jtensor._engine.evaluation import defer_check
from jtensor._engine.state import local
from jtensor._types.device import CPU, META


def require(holds: Tensor, error: Callable[[], Exception]) -> None:
    """Raise `error()` unless every element of a boolean tensor is true."""
    place = holds._spec.device
    if is_traced(holds) and local.state.scope is not None:
        local.state.scope.doubt(holds, holds)
    elif place is CPU:
        if not host_array(holds, alone=True).all():
            raise error()
    elif place is not META:
        defer_check(read(holds.all()), error)


def require_range(
    index: Tensor, low: int, high: int, error: Callable[[int], Exception], ignore: int | None = None
) -> None:
    """Raise `error(value)` for the first value of an integer tensor that is outside [low, high) and is not `ignore`."""
    spec = index._spec
    if not spec.numel or spec.device is META:
        return
    if spec.device is not CPU or is_traced(index):
        subject, index = index, index.long().clone()
        fits = (index >= low) & (index < high)
        fits = fits if ignore is None else fits | (index == ignore)
        if is_traced(index) and local.state.scope is not None:
            local.state.scope.doubt(fits, subject)
        else:
            require(fits, lambda: error(int(host_array(index)[~host_array(fits)].flat[0])))
        return
    values = host_array(index, alone=True)
    if values.dtype == np.int64 and low <= 0 and np.maximum.reduce(values.view(np.uint64), None) < high:
        return  # as unsigned numbers, negative ones are huge
    values = np.asarray(values, np.int64)
    outside = values[(values < low) | (values >= high)]
    outside = outside if ignore is None else outside[outside != ignore]
    if outside.size:
        raise error(int(outside[0]))
