"""The ways to get a call's result, or tuple of results: recorded, or computed at once on NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jtensor._core.kernels.bound_kernel import Call
from jtensor._core.storage.access import host_array
from jtensor._core.tensor_impl import Tensor, wrap
from jtensor._engine.node import Node, known
from jtensor._engine.scheduler import record, record_several, upload
from jtensor._engine.state import ThreadState, counters, quiet
from jtensor._types.device import CPU


def recorded(call: Call, nodes: list[Node], scalars: Sequence[Any], state: ThreadState) -> Any:
    if call.picks is None:
        return wrap(record(call, nodes, scalars, state), call.spec)
    return tuple(map(wrap, record_several(call, nodes, scalars, state), call.specs))


def computed(call: Call, values: list[Any], scalars: Sequence[Any]) -> Any:
    counters.ops_at_call += 1
    value = quiet().run(call.host, *values, *scalars)  # type: ignore[arg-type]
    return wrap(known(value), call.spec) if call.picks is None else tuple(map(wrap, map(known, value), call.specs))


def computed_on_host(call: Call, tensors: Sequence[Tensor], scalars: Sequence[Any], alone: bool) -> Any:
    outcome = computed(call, [host_array(tensor, alone) for tensor in tensors], scalars)
    for result in outcome if call.picks else (outcome,):
        value = result._storage.node.value
        if any(each._storage.shared and np.may_share_memory(value, each._storage.shared.flat) for each in tensors):
            result._storage.node = upload(value.copy(), CPU)
    return outcome
