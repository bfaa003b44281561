"""Sparse gradients of dense tables."""

from __future__ import annotations

from collections.abc import Sequence

from jtensor._core.autograd.graph import AccumulateGrad
from jtensor._core.autograd.recording import edge_of, rule_edge
from jtensor._core.tensor_impl import Tensor
from jtensor._core.thread_state import local
from jtensor._ops.shape.cat_stack import stack
from jtensor._ops.sparse.entries import build
from jtensor._ops.sparse.pattern import Pattern
from jtensor._types import formats


def takes_sparse_gradient(table: Tensor) -> bool:
    """Only a leaf does. A table that was computed has cost its dense size already, and its backward is dense."""
    edge = edge_of(table) if local.state.grad and local.state.scope is None else None
    return edge is not None and type(edge.grad_fn) is AccumulateGrad


def with_sparse_gradient(
    found: Tensor, table: Tensor, coordinates: Sequence[Tensor], padding: int | None, name: str
) -> Tensor:
    """Put on the tape what was read from `table` at these coordinates. The padding row gets no entry."""
    indices, shape = stack([each.flatten().long() for each in coordinates]), table._spec.shape

    def rule(grad: Tensor) -> list[Tensor]:
        where, values = indices, grad.reshape(indices.shape[1], *shape[len(indices) :])
        if padding is not None:
            kept = (indices[0] != padding).nonzero().squeeze(1)
            where, values = where.index_select(1, kept), values.index_select(0, kept)
        return [build(Pattern(formats.sparse_coo, (where,), shape[: len(where)], len(values) < 2), values)]

    found._edge = rule_edge(name, [edge_of(table)], found._spec, rule)
    return found
