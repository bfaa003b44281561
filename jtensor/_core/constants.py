"""Nodes that hold one value throughout."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from jtensor._core.call import Call
from jtensor._engine.cost import Cost
from jtensor._engine.evaluation import record
from jtensor._engine.node import Node, known
from jtensor._engine.state import local, settings
from jtensor._types.cache import Interned
from jtensor._types.spec import Spec

_fills: Interned[Call] = Interned(2048)


def _fill(spec: Spec) -> Call:
    shape, dtype = spec.shape, spec.dtype._numpy

    def host(value: Any) -> np.ndarray:
        array = np.empty(shape, dtype)
        array[...] = value
        return array

    cost = Cost.of_copy(spec.numel)
    return Call(
        lambda value: jnp.broadcast_to(value, shape), (), [dtype], spec, spec.device, host, cost, "FillBackward0"
    )


def full_node(spec: Spec, value: Any, deferred: bool = False) -> Node:
    """`value` must fit the dtype. A `deferred` node is recorded however small it is, to be part of a larger program."""
    call = _fills.get(spec) or _fills.build(spec, _fill, spec)
    if call.tiny and settings.shortcuts and not deferred:
        return known(call.host(value))  # type: ignore[misc]
    return record(call, (), (value,), local.state)
