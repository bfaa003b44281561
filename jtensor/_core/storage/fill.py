"""Nodes that hold one value throughout."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from jtensor._core.kernels.bound_kernel import BoundKernel
from jtensor._engine.cost import Cost
from jtensor._engine.node import Node, constant_node
from jtensor._engine.scheduler import evaluate, record, record_aside
from jtensor._engine.state import local, settings
from jtensor._types.cache import Interned
from jtensor._types.spec import Spec

_fills: Interned[BoundKernel] = Interned(2048)


def _fill(spec: Spec) -> BoundKernel:
    shape, dtype = spec.shape, spec.dtype._numpy

    def host(value: Any) -> np.ndarray:
        array = np.empty(shape, dtype)
        array[...] = value
        return array

    cost = Cost.of_copy(spec.numel)
    return BoundKernel(
        lambda value: jnp.broadcast_to(value, shape), (), [dtype], spec, spec.device, host, cost, "FillBackward0"
    )


def _fill_of(spec: Spec) -> BoundKernel:
    return _fills.get(spec) or _fills.build(spec, _fill, spec)


def full_node(spec: Spec, value: Any, deferred: bool = False) -> Node:
    """`value` must fit the dtype. A `deferred` node is recorded however small it is, to be part of a larger program."""
    bound = _fill_of(spec)
    if bound.tiny and settings.shortcuts and not deferred:
        return constant_node(bound.host(value))  # type: ignore[misc]
    return record(bound, (), (value,), local.state)


def ready_full_node(spec: Spec, value: Any) -> Node:
    """Compute the node at once, so that the first step to update it is the same graph as all later ones."""
    bound = _fill_of(spec)
    if bound.host is not None:
        return constant_node(bound.host(value))
    node = waiting_full_node(spec, value)
    evaluate([node])
    return node


def waiting_full_node(spec: Spec, value: Any) -> Node:
    """Leave the node out of the pending work. A zeroed gradient then never takes memory: see `resumed`."""
    return record_aside(_fill_of(spec), (value,))


def resumed(node: Node, spec: Spec) -> Node:
    """Return an equal node that is part of the pending work, if this one is still waiting."""
    waits = node.value is None and node.step is _fills.get(spec)
    return record(node.step, (), node.scalars, local.state) if waits else node
