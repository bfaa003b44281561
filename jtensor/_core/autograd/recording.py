"""Running a call on tensors, and keeping the tape's account of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from jtensor._core.autograd.graph import DEAD_END, Edge, Entry, Grads, RuleEntry, entry_class, next_sequence
from jtensor._core.autograd.outcomes import computed, computed_on_host, recorded
from jtensor._core.autograd.saved_tensor import Saved, check_unchanged, freed_error, read_again, restored, save
from jtensor._core.kernels.bound_kernel import Call, Gradient
from jtensor._core.kernels.kernel import INPUTS, OPERANDS, RESULT
from jtensor._core.storage.access import read
from jtensor._core.storage.numpy_alias import home_of
from jtensor._core.storage.strided import flat_spec, window_of
from jtensor._core.tensor_impl import Tensor, alias, wrap
from jtensor._engine.node import HOST_TYPES, Node
from jtensor._engine.scheduler import cut
from jtensor._engine.state import ThreadState, local, settings
from jtensor._types import layout
from jtensor._types.spec import Spec

LARGE_SHARED = 2**17  # elements from which an op runs on a user's NumPy memory at its call, and does not copy it


def frozen(tensor: Tensor) -> Tensor:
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


class CallEntry(Entry):
    """An entry whose backward records the call's vector-Jacobian product."""

    __slots__ = ("_call", "_gradient", "_saved", "_scalars")
    _call: Call
    _gradient: Gradient
    _saved: list[Saved] | None  # what the product needs, and then the result if that is saved
    _scalars: Sequence[Any]

    def _propagate(self, grads: Grads, create_graph: bool) -> Grads:
        saved, gradient, call, state = self._saved, self._gradient, self._call, local.state
        if saved is None:
            raise freed_error()
        for each in saved:
            if each[3].version != each[4]:
                check_unchanged(each, self)
        if len(grads) == 1:
            step, cotangents = gradient.step((0,)), grads
        else:
            step = gradient.step(tuple([index for index, grad in enumerate(grads) if grad is not None]))
            cotangents = [grad for grad in grads if grad is not None]
        if call.saves is RESULT and call.slope is None:
            saved = saved[:-1]
        if create_graph:
            operands = [alias(*each[:4]) for each in saved]
            for operand, edge in zip(operands, [(self, 0)] if call.slope else (self._edges[i] for i in gradient.needs)):
                operand._edge = edge
            outcome = invoke(step, [*cotangents, *operands], self._scalars, state)  # type: ignore[list-item]
        else:
            nodes = list(map(read, cotangents))  # type: ignore[arg-type]
            for each in saved:
                storage, spec = each[:2]
                nodes.append(storage.node if storage.spec is spec else read_again(each, state))
            outcome = recorded(step, nodes, self._scalars, state)
        found: list[Tensor | None] = [None] * len(self._edges)
        for position, grad in zip(gradient.wanted, outcome if step.picks else (outcome,)):
            found[position] = grad.cpu() if position in call.foreign else grad
        return found

    def _release(self) -> None:
        saves = self._call.saves
        if (self._saved and (saves is INPUTS or saves is RESULT)) or (
            saves is OPERANDS and (self._saved or self._gradient.needs_scalars)
        ):
            self._saved = None

    @property
    def next_functions(self) -> tuple[tuple[Entry | None, int], ...]:
        # PyTorch's four operations hold a number as a tensor, so it has a place here too.
        with_number = len(self._edges) == 1 and self.name().removesuffix("Backward0") in ("Add", "Sub", "Mul", "Div")
        return super().next_functions + ((None, 0),) * with_number

    def _saved_input(self, position: int) -> Tensor | None:
        if self._saved is None:
            raise freed_error()
        saved = dict(zip(self._gradient.needs, self._saved)).get(position)
        return saved and restored(saved, self, self._edges[position])

    _saved_self = property(lambda self: self._saved_input(0))
    _saved_other = property(lambda self: self._saved_input(1))

    @property
    def _saved_result(self) -> Tensor:
        if self._call.saves is not RESULT:
            raise AttributeError(f"{self.name()} does not save its result")
        if self._saved is None:
            raise freed_error()
        return restored(self._saved[-1], self, (self, 0))

    def _follow_result(self, target: Tensor) -> None:
        """Note that the saved result now lives in `target`, which an in-place op has written it to."""
        if self._call.saves is RESULT and self._saved:
            self._saved[-1] = save(target)


def new_entry(call: Call, edges: Sequence[Edge | None], scalars: Sequence[Any], name: str) -> CallEntry:
    wanted = tuple(map(bool, edges))
    gradient = call.gradients.get(wanted)
    if gradient is None:
        gradient = call.gradients[wanted] = Gradient(call, wanted)
    entry = object.__new__(entry_class(CallEntry, name))
    entry._edges = edges
    entry._specs = call.specs
    entry._sequence = next_sequence()
    entry._hooks = None
    entry._call = call
    entry._gradient = gradient
    entry._scalars = scalars
    entry._saved = []
    return entry


after_saving: Callable[..., None] | None = None  # until a program first uses `saved_tensors_hooks`


def _link(
    call: Call,
    tensors: Sequence[Tensor],
    nodes: Sequence[Node],
    edges: list[Edge | None],
    scalars: Sequence[Any],
    outcome: Any,
) -> None:
    entry = new_entry(call, edges, scalars, call.name)
    results, saves = outcome if call.picks else (outcome,), call.saves
    saved = entry._saved = []
    for position in entry._gradient.needs:
        kept = save(tensors[position] if saves is INPUTS or saves is OPERANDS else frozen(tensors[position]))
        saved.append(kept)
        if kept[0].spec is not kept[1] and nodes and nodes[position].value is None:
            local.state.views_read[id(kept)] = kept, nodes[position]
    if saves is RESULT:
        saved.append(save(results[0]))
    for index in call.differentiable:
        results[index]._edge = (entry, index)
    if after_saving is not None:
        after_saving(entry, tensors, results)


def invoke(call: Call, tensors: Sequence[Tensor], scalars: Sequence[Any], state: ThreadState) -> Any:
    """Return the call's result, or tuple of results, for these operands."""
    on_tape = borrows = False
    for tensor in tensors:
        if tensor._edge is not None or tensor._origin is not None:
            on_tape = True
        if tensor._storage.shared is not None and tensor._spec.numel >= LARGE_SHARED:
            borrows = call.host is not None
    edges = None
    if on_tape and state.grad and call.differentiable:
        edges = [tensor._edge if tensor._origin is None else edge_of(tensor) for tensor in tensors]
        if not any(edges):
            edges = None
    nodes: list[Node] = []
    if state.scope is not None:
        outcome = recorded(call, state.scope.operands(tensors), scalars, state)
    elif call.prefers_host and settings.shortcuts:
        outcome = computed_on_host(call, tensors, scalars, alone=False)
    elif borrows:
        outcome = computed_on_host(call, tensors, scalars, alone=True)
    else:
        nodes = [each._storage.node if each._storage.spec is each._spec else read(each) for each in tensors]
        # An update is always recorded, so that its graph does not depend on where its inputs were computed.
        if call.tiny and edges is None and settings.shortcuts and not state.after_backward:
            values = [node.value for node in nodes]
            if HOST_TYPES.issuperset(map(type, values)):
                return computed(call, values, scalars)
            del values
        outcome = recorded(call, nodes, scalars, state)
    if edges is not None:
        _link(call, tensors, nodes, edges, scalars, outcome)
        if call.cost.convolutions:
            state.convolving = True
    if state.load >= settings.budget:
        del nodes  # what is still referred to at a cut is computed and kept
        cut(state)
    return outcome


def edge_of(tensor: Tensor) -> Edge | None:
    """Return the tensor's place on the tape. A view whose base has been written to gets a new one."""
    origin = tensor._origin
    if origin is None or origin[1] == tensor._counter.version:
        return tensor._edge
    base, _, restriction = origin
    if base._edge is not None:
        if restriction is not None:
            if not local.state.grad:
                return tensor._edge or DEAD_END
            raise RuntimeError(
                f"this view was {restriction}, and its base or another view of its base has been modified inplace; "
                "clone() the view, or take it again after the write"
            )
        move_edge(tensor, edge_through(base, tensor, "AsStridedBackward0"))
    tensor._origin = (base, tensor._counter.version, restriction)
    return tensor._edge


def move_edge(tensor: Tensor, edge: Edge | None) -> None:
    """Give a tensor a new place on the tape, taking `retain_grad` along."""
    old, tensor._edge = tensor._edge, edge
    hooks = old and old[0]._hooks
    if old and hooks and edge and (retained := hooks.retained.get(old[1])) and retained() is tensor:
        edge[0]._hook_table().retained[edge[1]] = hooks.retained.pop(old[1])


def rule_edge(name: str, edges: Sequence[Edge | None], spec: Spec, rule: Any) -> Edge:
    """Return the edge of a result whose gradient `rule` turns into one for each of `edges`."""
    return entry_class(RuleEntry, name)(edges, [spec], rule), 0


def reading_edge(source: Edge | None, home: Spec, view: Spec, offset: int, name: str) -> Edge:
    """Return the edge of a view of an array that is laid out as `home`, and whose own edge is `source`."""
    if not view.numel:
        return rule_edge(name, [source], view, lambda grad: [grad.new_zeros(home.shape, dtype=home.dtype)])
    call, starts = window_of(home, view).reader(offset)
    return new_entry(call, [source], starts, name), 0


def writing_edge(source: Edge | None, value: Edge | None, home: Spec, view: Spec, offset: int, name: str) -> Edge:
    """Return the edge of an array that is laid out as `home`, once `value` is written to a view of it."""
    if not view.numel:
        return rule_edge(name, [source, value], home, lambda grad: [grad, grad.new_zeros(view.shape, dtype=view.dtype)])
    call, starts = window_of(home, view).writer(offset)
    return new_entry(call, [source, value], starts, name), 0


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
    flat = flat_spec(home_of(base._storage), base._spec)
    edge = edge_of(base)
    return edge and writing_edge(None, edge, flat, base._spec, base._offset, "AsStridedBackward0"), flat


def edge_through(base: Tensor, view: Tensor, name: str) -> Edge:
    """Return the edge of a view, worked out from where it and `base` lie in their storage."""
    offset = offset_within(base, view)
    if offset is not None:
        return reading_edge(edge_of(base), base._spec, view._spec, offset, name)
    return reading_edge(*storage_edge(base), view._spec, view._offset, name)
