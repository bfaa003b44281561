"""Checks on values. On the CPU they raise at the call; on an accelerator, by the next read.

Inside `vmap` and `jvp` they are made on the whole batch, once the function has run.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jtensor._core.dispatch.staging import Check, is_traced
from jtensor._core.storage.access import host_array, read
from jtensor._core.tensor_impl import Tensor
from jtensor._core.thread_state import local
from jtensor._types.device import CPU, META


def require(holds: Tensor, error: Callable[[], Exception]) -> None:
    """Raise `error()` unless every element of a boolean tensor is true."""
    device = holds._spec.device
    if is_traced(holds) and local.state.scope is not None:
        failure = error()  # built now, since it may look at tensors that do not outlive the scope
        local.state.scope.poison_unless(
            holds, holds, Check(holds.all(), lambda values: require(values, lambda: failure))
        )
    elif device is CPU:
        if not host_array(holds, alone=True).all():
            raise error()
    elif device is not META:
        local.state.scheduler.defer_check(read(holds.all()), error)


def index_error(index: Tensor) -> type[Exception]:
    """Return the class of a bad index's error, for an op that PyTorch's `vmap` runs as a gather or a scatter."""
    return RuntimeError if is_traced(index) else IndexError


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
            check = Check(index, lambda values: require_range(values, low, high, error, ignore))
            local.state.scope.poison_unless(fits, subject, check)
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
