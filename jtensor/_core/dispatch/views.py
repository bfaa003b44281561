"""Making views, and their autograd history."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from jtensor._core.autograd.graph import DEAD_END, AccumulateGrad
from jtensor._core.autograd.recording import edge_of, edge_through, reading_edge
from jtensor._core.tensor_impl import SharedCounter, Tensor, ViewInfo, alias, new_record
from jtensor._core.thread_state import local
from jtensor._types import dtypes, layout
from jtensor._types.cache import Interned
from jtensor._types.layout import Shape
from jtensor._types.spec import Spec, strided_spec

# Takes a shape, strides and its own arguments; gives the view's shape and strides, and how far its start moves.
Transform = Callable[..., tuple[Shape, Shape, int]]

MADE_WITHOUT_GRAD = "created in no_grad mode"
ONE_OF_SEVERAL = "returned by a function that returns multiple views"
FROM_CUSTOM_FUNCTION = "returned by a custom Function"


def bare_view(parent: Tensor, spec: Spec, offset: int) -> Tensor:
    """Return a view that knows its base. If it `wants_edge`, the caller must then give it one."""
    view_info = parent._view_info
    view = alias(parent._storage, spec, offset, parent._counter)
    restriction = None if local.state.grad else MADE_WITHOUT_GRAD
    base, edge = parent, parent._edge
    # A view that was made a leaf is the base of its own views.
    if view_info is not None and (
        restriction or edge is None or edge is DEAD_END or type(edge.grad_fn) is not AccumulateGrad
    ):
        base, restriction = view_info.base, restriction or view_info.restriction
    view._view_info = new_record(ViewInfo, (base, parent._counter.version, restriction))
    return view


def wants_edge(view: Tensor, parent: Tensor) -> bool:
    if parent._edge is None and (parent._view_info is None or edge_of(parent) is None):
        return False
    if view._spec.dtype not in dtypes.INEXACT:
        return False
    if not local.state.grad:
        view._edge = DEAD_END if view._view_info and view._view_info.base._edge else None
        return False
    return True


class _Placement:
    """What a transform makes of a spec."""

    __slots__ = ("__weakref__", "gradient", "moved", "spec")

    def __init__(self, parent: Spec, transform: Transform, arguments: tuple[Any, ...]) -> None:
        shape, strides, self.moved = transform(parent.shape, parent.strides, *arguments)
        self.spec = strided_spec(shape, strides, parent.dtype, parent.device)
        self.gradient: tuple[Spec, Spec, int] | None = None  # the same view of the parent's gradient


_placements: Interned[_Placement] = Interned(4096, 64, operator.attrgetter("spec.shape"))


def view(parent: Tensor, name: str, transform: Transform, *arguments: Any) -> Tensor:
    """Return a view of `parent`. `name` is its `grad_fn`'s. The arguments must be hashable, with no bool or float."""
    spec = parent._spec
    key = spec, transform, arguments
    placed = _placements.get(key) or _placements.build(key, _Placement, *key)
    result = bare_view(parent, placed.spec, parent._offset + placed.moved)
    if (parent._edge is not None or parent._view_info is not None) and wants_edge(result, parent):
        if placed.gradient is None:
            # The gradient has the parent's shape, whatever its strides: take the same view of a contiguous stand-in.
            whole = spec if spec.contiguous else spec.with_layout(spec.shape, layout.contiguous_strides(spec.shape))
            seen = placed if whole is spec else _Placement(whole, transform, arguments)
            placed.gradient = whole, seen.spec, seen.moved
        result._edge = reading_edge(edge_of(parent), *placed.gradient, name)
    return result


def storage_view(parent: Tensor, name: str, spec: Spec, offset: int) -> Tensor:
    """Return a view that addresses the storage directly, perhaps as another dtype."""
    result = bare_view(parent, spec, offset)
    if wants_edge(result, parent):
        result._edge = edge_through(parent, result, name)
    return result


def restrict(tensor: Tensor, restriction: str) -> None:
    """Refuse tracked writes through a view."""
    if tensor._view_info is not None:
        base, version, earlier = tensor._view_info
        tensor._view_info = new_record(ViewInfo, (base, version, earlier or restriction))


def detached(tensor: Tensor, cls: type[Tensor] | None = None) -> Tensor:
    """Return a tensor on the same storage and version counter, off the tape and with no tangent."""
    counter = SharedCounter(tensor._counter) if local.state.levels else tensor._counter
    return alias(tensor._storage, tensor._spec, tensor._offset, counter, cls)
