"""Running a call on tensors, and keeping the tape's account of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from jtensor._core.autograd.graph import DEAD_END, Edge, GradFn, Grads, RuleGradFn, grad_fn_class, next_sequence
from jtensor._core.autograd.outcomes import computed, computed_on_host, recorded
from jtensor._core.autograd.saved_tensor import Saved, check_unchanged, freed_error, read_again, restored, save
from jtensor._core.kernels.bound_kernel import BoundKernel, Vjp
from jtensor._core.kernels.kernel import INPUTS, OPERANDS, RESULT
from jtensor._core.storage.access import read
from jtensor._core.storage.numpy_alias import storage_spec_of
from jtensor._core.storage.strided import flat_spec, window_of
from jtensor._core.tensor_impl import Tensor, alias, wrap
from jtensor._engine.node import HOST_TYPES, Node
from jtensor._engine.scheduler import cut
from jtensor._engine.state import ThreadState, local, settings
from jtensor._types import layout
from jtensor._types.spec import Spec

LARGE_SHARED = 2**17  # elements from which an op runs on a user's NumPy memory at its call, and does not copy it


def snapshot(tensor: Tensor) -> Tensor:
    """Return a tensor with this one's present value and place on the tape, which later writes do not reach."""
    copy = wrap(read(tensor), tensor._spec.packed)
    copy._edge = edge_of(tensor)
    return copy


def laid_out(result: Tensor, strides: layout.Shape) -> Tensor:
    """Return an op's fresh result with other dense strides. Nodes have no layout, so this computes nothing."""
    if strides == result._spec.strides:
        return result
    copy = wrap(read(result), result._spec.with_layout(result._spec.shape, strides))
    copy._edge = edge_of(result)
    return copy


class KernelGradFn(GradFn):
    """An entry whose backward records the call's vector-Jacobian product."""

    __slots__ = ("_bound", "_vjp", "_saved", "_scalars")
    _bound: BoundKernel
    _vjp: Vjp
    _saved: list[Saved] | None  # what the product needs, and then the result if that is saved
    _scalars: Sequence[Any]

    def _propagate(self, grads: Grads, create_graph: bool) -> Grads:
        saved, vjp, bound, state = self._saved, self._vjp, self._bound, local.state
        if saved is None:
            raise freed_error()
        for each in saved:
            if each[3].version != each[4]:
                check_unchanged(each, self)
        if len(grads) == 1:
            step, cotangents = vjp.step((0,)), grads
        else:
            step = vjp.step(tuple([index for index, grad in enumerate(grads) if grad is not None]))
            cotangents = [grad for grad in grads if grad is not None]
        if bound.saves is RESULT and bound.jvp is None:
            saved = saved[:-1]
        if create_graph:
            operands = [alias(*each[:4]) for each in saved]
            for operand, edge in zip(operands, [(self, 0)] if bound.jvp else (self._edges[i] for i in vjp.needs)):
                operand._edge = edge
            outcome = invoke(step, [*cotangents, *operands], self._scalars, state)  # type: ignore[list-item]
        else:
            nodes = list(map(read, cotangents))  # type: ignore[arg-type]
            for each in saved:
                storage, spec = each[:2]
                nodes.append(storage.node if storage.spec is spec else read_again(each, state))
            outcome = recorded(step, nodes, self._scalars, state)
        found: list[Tensor | None] = [None] * len(self._edges)
        for position, grad in zip(vjp.wanted, outcome if step.getters else (outcome,)):
            found[position] = grad.cpu() if position in bound.cpu_inputs else grad
        return found

    def _release(self) -> None:
        saves = self._bound.saves
        if (self._saved and (saves is INPUTS or saves is RESULT)) or (
            saves is OPERANDS and (self._saved or self._vjp.needs_scalars)
        ):
            self._saved = None

    @property
    def next_functions(self) -> tuple[tuple[GradFn | None, int], ...]:
        # PyTorch's four operations hold a number as a tensor, so it has a place here too.
        with_number = len(self._edges) == 1 and self.name().removesuffix("Backward0") in ("Add", "Sub", "Mul", "Div")
        return super().next_functions + ((None, 0),) * with_number

    def _saved_input(self, position: int) -> Tensor | None:
        if self._saved is None:
            raise freed_error()
        saved = dict(zip(self._vjp.needs, self._saved)).get(position)
        return saved and restored(saved, self, self._edges[position])

    _saved_self = property(lambda self: self._saved_input(0))
    _saved_other = property(lambda self: self._saved_input(1))

    @property
    def _saved_result(self) -> Tensor:
        if self._bound.saves is not RESULT:
            raise AttributeError(f"{self.name()} does not save its result")
        if self._saved is None:
            raise freed_error()
        return restored(self._saved[-1], self, (self, 0))

    def _follow_result(self, target: Tensor) -> None:
        """Note that the saved result now lives in `target`, which an in-place op has written it to."""
        if self._bound.saves is RESULT and self._saved:
            self._saved[-1] = save(target)


def new_grad_fn(bound: BoundKernel, edges: Sequence[Edge | None], scalars: Sequence[Any], name: str) -> KernelGradFn:
    wanted = tuple(map(bool, edges))
    vjp = bound.vjps.get(wanted)
    if vjp is None:
        vjp = bound.vjps[wanted] = Vjp(bound, wanted)
    grad_fn = object.__new__(grad_fn_class(KernelGradFn, name))
    grad_fn._edges = edges
    grad_fn._specs = bound.specs
    grad_fn._sequence = next_sequence()
    grad_fn._hooks = None
    grad_fn._bound = bound
    grad_fn._vjp = vjp
    grad_fn._scalars = scalars
    grad_fn._saved = []
    return grad_fn


after_saving: Callable[..., None] | None = None  # until a program first uses `saved_tensors_hooks`


def _link(
    bound: BoundKernel,
    tensors: Sequence[Tensor],
    nodes: Sequence[Node],
    edges: list[Edge | None],
    scalars: Sequence[Any],
    outcome: Any,
) -> None:
    grad_fn = new_grad_fn(bound, edges, scalars, bound.name)
    results, saves = outcome if bound.getters else (outcome,), bound.saves
    saved = grad_fn._saved = []
    for position in grad_fn._vjp.needs:
        kept = save(tensors[position] if saves is INPUTS or saves is OPERANDS else snapshot(tensors[position]))
        saved.append(kept)
        if kept[0].spec is not kept[1] and nodes and nodes[position].value is None:
            local.state.views_read[id(kept)] = kept, nodes[position]
    if saves is RESULT:
        saved.append(save(results[0]))
    for index in bound.differentiable:
        results[index]._edge = (grad_fn, index)
    if after_saving is not None:
        after_saving(grad_fn, tensors, results)


def invoke(bound: BoundKernel, tensors: Sequence[Tensor], scalars: Sequence[Any], state: ThreadState) -> Any:
    """Return the call's result, or tuple of results, for these operands."""
    on_tape = borrows = False
    for tensor in tensors:
        if tensor._edge is not None or tensor._view_info is not None:
            on_tape = True
        if tensor._storage.shared is not None and tensor._spec.numel >= LARGE_SHARED:
            borrows = bound.host is not None
    edges = None
    if on_tape and state.grad and bound.differentiable:
        edges = [tensor._edge if tensor._view_info is None else edge_of(tensor) for tensor in tensors]
        if not any(edges):
            edges = None
    nodes: list[Node] = []
    if state.scope is not None:
        outcome = recorded(bound, state.scope.operands(tensors), scalars, state)
    elif bound.prefers_host and settings.shortcuts:
        outcome = computed_on_host(bound, tensors, scalars, alone=False)
    elif borrows:
        outcome = computed_on_host(bound, tensors, scalars, alone=True)
    else:
        nodes = [each._storage.node if each._storage.spec is each._spec else read(each) for each in tensors]
        # An update is always recorded, so that its graph does not depend on where its inputs were computed.
        if bound.tiny and edges is None and settings.shortcuts and not state.after_backward:
            values = [node.value for node in nodes]
            if HOST_TYPES.issuperset(map(type, values)):
                return computed(bound, values, scalars)
            del values
        outcome = recorded(bound, nodes, scalars, state)
    if edges is not None:
        _link(bound, tensors, nodes, edges, scalars, outcome)
        if bound.cost.convolutions:
            state.convolving = True
    if state.load >= settings.budget:
        del nodes  # what is still referred to at a cut is computed and kept
        cut(state)
    return outcome


def edge_of(tensor: Tensor) -> Edge | None:
    """Return the tensor's place on the tape. A view whose base has been written to gets a new one."""
    view_info = tensor._view_info
    if view_info is None or view_info[1] == tensor._counter.version:
        return tensor._edge
    base, _, restriction = view_info
    if base._edge is not None:
        if restriction is not None:
            if not local.state.grad:
                return tensor._edge or DEAD_END
            raise RuntimeError(
                f"this view was {restriction}, and its base or another view of its base has been modified inplace; "
                "clone() the view, or take it again after the write"
            )
        move_edge(tensor, edge_through(base, tensor, "AsStridedBackward0"))
    tensor._view_info = (base, tensor._counter.version, restriction)
    return tensor._edge


def move_edge(tensor: Tensor, edge: Edge | None) -> None:
    """Give a tensor a new place on the tape, taking `retain_grad` along."""
    old, tensor._edge = tensor._edge, edge
    hooks = old and old[0]._hooks
    if old and hooks and edge and (retained := hooks.retained.get(old[1])) and retained() is tensor:
        edge[0]._hook_table().retained[edge[1]] = hooks.retained.pop(old[1])


def rule_edge(name: str, edges: Sequence[Edge | None], spec: Spec, rule: Any) -> Edge:
    """Return the edge of a result whose gradient `rule` turns into one for each of `edges`."""
    return grad_fn_class(RuleGradFn, name)(edges, [spec], rule), 0


def reading_edge(source: Edge | None, storage_spec: Spec, view: Spec, offset: int, name: str) -> Edge:
    """Return the edge of a view of an array that is laid out as `storage_spec`, and whose own edge is `source`."""
    if not view.numel:
        return rule_edge(
            name, [source], view, lambda grad: [grad.new_zeros(storage_spec.shape, dtype=storage_spec.dtype)]
        )
    bound, starts = window_of(storage_spec, view).reader(offset)
    return new_grad_fn(bound, [source], starts, name), 0


def writing_edge(
    source: Edge | None, value: Edge | None, storage_spec: Spec, view: Spec, offset: int, name: str
) -> Edge:
    """Return the edge of an array that is laid out as `storage_spec`, once `value` is written to a view of it."""
    if not view.numel:
        return rule_edge(
            name, [source, value], storage_spec, lambda grad: [grad, grad.new_zeros(view.shape, dtype=view.dtype)]
        )
    bound, starts = window_of(storage_spec, view).writer(offset)
    return new_grad_fn(bound, [source, value], starts, name), 0


def offset_within(base: Tensor, view: Tensor) -> int | None:
    """Return the view's offset from the start of a dense base that holds all of it; None if there is no such thing."""
    start, size = (
        view._offset * view._spec.dtype.itemsize - base._offset * base._spec.dtype.itemsize,
        view._spec.dtype.itemsize,
    )
    end = start + layout.span(view._spec.shape, view._spec.strides) * size
    inside = (
        base._spec.dense and start >= 0 and start % size == 0 and end <= base._spec.numel * base._spec.dtype.itemsize
    )
    return start // size if inside else None


def storage_edge(base: Tensor) -> tuple[Edge | None, Spec]:
    """Return an edge for the whole storage, of which only `base` gets a gradient, and the storage's spec."""
    flat = flat_spec(storage_spec_of(base._storage), base._spec)
    edge = edge_of(base)
    return edge and writing_edge(None, edge, flat, base._spec, base._offset, "AsStridedBackward0"), flat


def edge_through(base: Tensor, view: Tensor, name: str) -> Edge:
    """Return the edge of a view, worked out from where it and `base` lie in their storage."""
    offset = offset_within(base, view)
    if offset is not None:
        return reading_edge(edge_of(base), base._spec, view._spec, offset, name)
    return reading_edge(*storage_edge(base), view._spec, view._offset, name)
