"""The ways to get a call's result, or tuple of results: recorded, or computed at once on NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jtensor._core.kernels.bound_kernel import BoundKernel
from jtensor._core.storage.access import host_array
from jtensor._core.tensor_impl import Tensor, wrap
from jtensor._engine.node import Node, constant_node
from jtensor._engine.scheduler import record, record_several, upload
from jtensor._engine.state import ThreadState, counters, quiet
from jtensor._types.device import CPU


def recorded(bound: BoundKernel, nodes: list[Node], scalars: Sequence[Any], state: ThreadState) -> Any:
    if bound.getters is None:
        return wrap(record(bound, nodes, scalars, state), bound.spec)
    return tuple(map(wrap, record_several(bound, nodes, scalars, state), bound.specs))


def computed(bound: BoundKernel, values: list[Any], scalars: Sequence[Any]) -> Any:
    counters.ops_at_call += 1
    value = quiet().run(bound.host, *values, *scalars)  # type: ignore[arg-type]
    return (
        wrap(constant_node(value), bound.spec)
        if bound.getters is None
        else tuple(map(wrap, map(constant_node, value), bound.specs))
    )


def computed_on_host(bound: BoundKernel, tensors: Sequence[Tensor], scalars: Sequence[Any], alone: bool) -> Any:
    outcome = computed(bound, [host_array(tensor, alone) for tensor in tensors], scalars)
    for result in outcome if bound.getters else (outcome,):
        value = result._storage.node.value
        if any(each._storage.shared and np.may_share_memory(value, each._storage.shared.flat) for each in tensors):
            result._storage.node = upload(value.copy(), CPU)
    return outcome
