"""Running a bound kernel on tensors, and recording it on the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jtensor._core.autograd.data_swap import after_swap
from jtensor._core.autograd.graph import DEAD_END, Edge, GradFn, Grads, RuleGradFn, grad_fn_class, next_sequence
from jtensor._core.autograd.saved_tensor import (
    SWAPPED,
    Kept,
    SavedTensor,
    check_unchanged,
    freed_error,
    save,
    save_input,
)
from jtensor._core.kernels.bound_kernel import BoundKernel, with_residuals
from jtensor._core.kernels.kernel import INPUTS, OPERANDS, RESULT
from jtensor._core.kernels.vjp import Vjp
from jtensor._core.storage.access import host_array, load, read
from jtensor._core.storage.numpy_alias import storage_spec_of
from jtensor._core.storage.strided import flat_spec, window_of
from jtensor._core.tensor_impl import Tensor, ViewInfo, new_record, wrap
from jtensor._core.thread_state import Recorder, ThreadState, local
from jtensor._engine.ir.node import DEVICE_ARRAY, HOST_TYPES, HostArray, Node, Scalar, constant_node
from jtensor._engine.runtime.transfers import upload
from jtensor._engine.state import counters, quiet, settings
from jtensor._types import layout
from jtensor._types.device import CPU
from jtensor._types.spec import Spec

MIN_ZERO_COPY_SIZE = 2**17  # elements from which an op runs on a user's NumPy memory at its call, and does not copy it


def snapshot(tensor: Tensor) -> Tensor:
    """Return a tensor with this one's present value and edge, which later writes do not reach."""
    copy = wrap(read(tensor), tensor._spec.packed)
    copy._edge = edge_of(tensor)
    for level in local.state.levels:
        level.copy_tangent(copy, tensor)
    return copy


def laid_out(result: Tensor, strides: layout.Shape) -> Tensor:
    """Return an op's fresh result with other dense strides. Nodes have no layout, so this computes nothing."""
    if strides == result._spec.strides:
        return result
    copy = wrap(read(result), result._spec.with_layout(result._spec.shape, strides))
    copy._edge = edge_of(result)
    for level in local.state.levels:
        level.copy_tangent(copy, result)
    return copy


class KernelGradFn(GradFn):
    """A `grad_fn` whose backward records its kernel's VJP."""

    __slots__ = ("_bound", "_vjp", "_saved", "_scalars")
    _bound: BoundKernel
    _vjp: Vjp
    _saved: Sequence[Kept] | None  # the VJP's `saved_inputs`, and then its `saved_outputs`
    _scalars: Sequence[Scalar]

    def _propagate(self, grads: Grads, create_graph: bool) -> Grads:
        saved, vjp, bound, state = self._saved, self._vjp, self._bound, local.state
        if saved is None:
            raise freed_error()
        for kept in saved:
            if kept.counter.version != kept.version:
                saved = self._checked()
                break
        if len(grads) == 1:
            step, cotangents = vjp.steps.get((0,)) or vjp.step((0,)), grads
        else:
            step = vjp.step(tuple([index for index, grad in enumerate(grads) if grad is not None]))
            cotangents = [grad for grad in grads if grad is not None]
        if create_graph or state.forward is not None:
            operands = [kept.tensor(self._edge_at(position)) for position, kept in zip(vjp.needs, saved)]
            outcome = invoke(step, [*cotangents, *operands], self._scalars, state)  # type: ignore[list-item]
        else:
            nodes = []
            for grad in cotangents:
                nodes.append(grad._storage.node if grad._storage.spec is grad._spec else read(grad))  # type: ignore[union-attr,arg-type]
            for position, kept in zip(vjp.needs, saved):
                if kept.storage.spec is kept.spec:
                    nodes.append(kept.storage.node)
                else:  # as `read` does
                    has_edge = position >= len(self._edges) or self._edges[position] is not None
                    nodes.append(load(kept.storage, kept.spec, kept.offset, not has_edge))
            outcome = _recorded(step, nodes, self._scalars, state.scope or state.scheduler)
        found: list[Tensor | None] = [None] * len(self._edges)
        for position, grad in zip(vjp.wanted, outcome if step.getters else (outcome,)):
            found[position] = grad.cpu() if position in bound.cpu_inputs else grad
        return found

    def _read_if_constant(self, index: int) -> Node | None:
        inputs = self._vjp.saved_inputs
        return read_now(self, index) if index < len(inputs) and self._edges[inputs[index]] is None else None

    def _checked(self) -> list[Kept]:
        """Return what backward reads, or raise if some of it has been freed or written to."""
        self._unfold_sources()
        if self._saved is None:
            raise freed_error()
        saved: list[Any] = list(self._saved)
        for index, kept in enumerate(saved):
            if kept.counter is SWAPPED:
                saved[index] = after_swap(kept, self._bound, self.name(), self._vjp.needs[index])
            check_unchanged(saved[index], self.name())
        return saved

    def _edge_at(self, position: int) -> Edge | None:
        """Return the edge of an input, or of an output that is counted after the inputs."""
        index = position - len(self._edges)
        if index < 0:
            return self._edges[position]
        return Edge(self, index) if index in self._bound.differentiable and not self._bound.has_residuals else None

    def _release(self) -> None:
        saves = self._bound.saves
        if (self._saved and (saves is INPUTS or saves is RESULT)) or (
            saves is OPERANDS and (self._saved or self._vjp.needs_scalars)
        ):
            self._saved = None

    @property
    def next_functions(self) -> tuple[tuple[GradFn | None, int], ...]:
        # PyTorch's add, sub, mul and div hold a scalar as a tensor, so it has an edge here too.
        self._unfold_sources()
        with_scalar = len(self._edges) == 1 and self.name().removesuffix("Backward0") in ("Add", "Sub", "Mul", "Div")
        return super().next_functions + ((None, 0),) * with_scalar

    def _saved_input(self, position: int) -> Tensor | None:
        saved = dict(zip(self._vjp.saved_inputs, self._checked())).get(position)
        return None if saved is None else saved.tensor(self._edges[position])

    _saved_self = property(lambda self: self._saved_input(0))
    _saved_other = property(lambda self: self._saved_input(1))

    @property
    def _saved_result(self) -> Tensor:
        if self._bound.saves is not RESULT:
            raise AttributeError(f"{self.name()} does not save its result")
        return self._checked()[self._result_index()].tensor(Edge(self, 0))

    def _result_index(self) -> int:
        return len(self._vjp.saved_inputs) + self._vjp.saved_outputs.index(0)

    def _follow_result(self, target: Tensor) -> None:
        """Note that the saved result now lives in `target`, which an in-place op has written it to."""
        if self._bound.saves is RESULT and self._saved:
            at = self._result_index()
            self._saved = (*self._saved[:at], save(target), *self._saved[at + 1 :])


KernelGradFn._replay_kind = vars(KernelGradFn)["_vjp"]


def read_now(grad_fn: GradFn, index: int) -> Node:
    """Read a view that a `grad_fn` has saved, and save the result in its place."""
    kept, saved = grad_fn._saved[index], list(grad_fn._saved)
    copy = wrap(load(kept.storage, kept.spec, kept.offset), kept.spec.packed)
    saved[index], grad_fn._saved = SavedTensor(copy._storage, copy._spec, 0, kept.counter, kept.version), saved
    return copy._storage.node


def new_grad_fn(bound: BoundKernel, edges: Sequence[Edge | None], scalars: Sequence[Scalar], name: str) -> KernelGradFn:
    wanted = tuple(map(bool, edges))
    vjp = bound.vjps.get(wanted)
    if vjp is None:
        vjp = bound.vjps[wanted] = Vjp(bound, wanted)
    grad_fn = object.__new__(grad_fn_class(KernelGradFn, name))
    grad_fn._edges = tuple(edges)
    grad_fn._specs = bound.results
    grad_fn._sequence = next_sequence()
    grad_fn._hooks = None
    grad_fn._bound = bound
    grad_fn._vjp = vjp
    grad_fn._scalars = scalars
    grad_fn._saved = ()
    return grad_fn


after_saving: Callable[..., None] | None = None  # until a program first uses `saved_tensors_hooks`


def _link(
    bound: BoundKernel,
    tensors: Sequence[Tensor],
    edges: list[Edge | None],
    scalars: Sequence[Scalar],
    outcome: Any,
) -> None:
    grad_fn = new_grad_fn(bound, edges, scalars, bound.name)
    results, saves = outcome if bound.getters else (outcome,), bound.saves
    saved: list[Kept] = []
    is_checked = saves is INPUTS or saves is OPERANDS
    for position in grad_fn._vjp.saved_inputs:
        saved.append(save_input(tensors[position]) if is_checked else save(snapshot(tensors[position])))
    for index in grad_fn._vjp.saved_outputs:
        may_change = saves is not RESULT and index < len(bound.results)  # nothing else can reach a residual
        saved.append(save(snapshot(results[index]) if may_change else results[index]))
    grad_fn._saved = tuple(saved)
    for index in bound.differentiable:
        results[index]._edge = new_record(Edge, (grad_fn, index))
    if after_saving is not None:
        after_saving(grad_fn, tensors, results)


def invoke(bound: BoundKernel, tensors: Sequence[Tensor], scalars: Sequence[Scalar], state: ThreadState) -> Any:
    """Return the kernel's result, or tuple of results, for these operands."""
    if state.forward is not None:
        return state.forward.invoke(bound, tensors, scalars, state)
    edges, scheduler = None, state.scheduler
    if state.grad and bound.differentiable:
        for tensor in tensors:
            if tensor._edge is not None or (tensor._view_info is not None and edge_of(tensor) is not None):
                edges = []
                for tensor in tensors:
                    edges.append(tensor._edge if tensor._view_info is None else edge_of(tensor))
                if bound.taped_family is not None and state.scope is None:
                    return _invoke_with_residuals(bound, tensors, scalars, state)
                break

    if state.scope is not None:  # 1. Staged, for a JAX transformation.
        outcome = _recorded(bound, state.scope.operands(tensors), scalars, state.scope)
    else:
        nodes, on_numpy = [], bound.prefers_host and settings.shortcuts and not scheduler.log
        for tensor in () if on_numpy else tensors:
            storage = tensor._storage
            if storage.spec is tensor._spec:
                nodes.append(storage.node)
            elif storage.shared is None or tensor._spec.numel < MIN_ZERO_COPY_SIZE or not bound.host or scheduler.log:
                nodes.append(load(storage, tensor._spec, tensor._offset, tensor._edge is None))  # as `read` does
            else:
                on_numpy = True
                break
        if on_numpy:  # 2. Large, and quicker on NumPy, or in a user's NumPy memory.
            del nodes
            outcome = _computed_from_tensors(bound, tensors, scalars)
        else:
            if bound.tiny and edges is None and scheduler.may_compute_at_call():
                values: list[Any] = []
                for node in nodes:
                    if type(node.value) in HOST_TYPES:
                        values.append(node.value)
                    elif type(node.value) is DEVICE_ARRAY:  # or a program's results would change the next graph
                        values.append(np.array(node.value))
                    else:
                        break
                else:  # 3. Eager: so tiny that deferring it would take longer.
                    return _computed(bound, values, scalars)
            if bound.getters is None:  # 4. Lazy: recorded, to run at the next flush.
                outcome = wrap(scheduler.record(bound, nodes, scalars), bound.spec)
            else:
                outcome = _recorded(bound, nodes, scalars, scheduler)

    if edges is not None:
        _link(bound, tensors, edges, scalars, outcome)
        if scheduler.trains or bound.cost.convolutions:
            scheduler.is_training_step = True
    if scheduler.load >= settings.budget:
        scheduler.op_finished()
    return outcome


def _invoke_with_residuals(
    bound: BoundKernel, tensors: Sequence[Tensor], scalars: Sequence[Scalar], state: ThreadState
) -> Any:
    if bound.taped is None:
        bound.taped = with_residuals(bound)
    outputs = invoke(bound.taped, tensors, scalars, state)
    return outputs[: len(bound.specs)] if bound.getters else outputs[0]


def _recorded(bound: BoundKernel, nodes: list[Node], scalars: Sequence[Scalar], recorder: Recorder) -> Any:
    if bound.getters is None:
        return wrap(recorder.record(bound, nodes, scalars), bound.spec)
    return tuple(map(wrap, recorder.record_several(bound, nodes, scalars), bound.specs))


def _computed(bound: BoundKernel, values: list[HostArray], scalars: Sequence[Scalar]) -> Any:
    counters.ops_at_call += 1
    value = quiet().run(bound.host, *values, *scalars)  # type: ignore[arg-type]
    if bound.getters is None:
        return wrap(constant_node(value), bound.spec)
    return tuple(map(wrap, map(constant_node, value), bound.specs))


def _computed_from_tensors(bound: BoundKernel, tensors: Sequence[Tensor], scalars: Sequence[Scalar]) -> Any:
    """Read the operands without copying. A result that NumPy gives as a view of the user's memory is copied."""
    alone = not (bound.prefers_host and settings.shortcuts)  # or its operands are best fused with the rest
    outcome = _computed(bound, [host_array(tensor, alone) for tensor in tensors], scalars)
    for result in outcome if bound.getters else (outcome,):
        value = result._storage.node.value
        if any(each._storage.shared and np.may_share_memory(value, each._storage.shared.flat) for each in tensors):
            result._storage.node = upload(value.copy(), CPU)
    return outcome


def edge_of(tensor: Tensor) -> Edge | None:
    """Return the tensor's edge. A view whose base has been written to gets a new one."""
    view_info = tensor._view_info
    if view_info is None or view_info.version == tensor._counter.version:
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
    tensor._view_info = ViewInfo(base, tensor._counter.version, restriction)
    return tensor._edge


def move_edge(tensor: Tensor, edge: Edge | None) -> None:
    """Give a tensor a new edge, taking `retain_grad` along."""
    old, tensor._edge = tensor._edge, edge
    hooks = old and old.grad_fn._hooks
    if old and hooks and edge and (retained := hooks.retained.get(old.output_nr)) and retained() is tensor:
        edge.grad_fn._hook_table().retained[edge.output_nr] = hooks.retained.pop(old.output_nr)


def rule_edge(name: str, edges: Sequence[Edge | None], spec: Spec, rule: Any) -> Edge:
    """Return the edge of a result whose gradient `rule` turns into one for each of `edges`."""
    return Edge(grad_fn_class(RuleGradFn, name)(edges, [spec], rule), 0)


def reading_edge(source: Edge | None, storage_spec: Spec, view: Spec, offset: int, name: str) -> Edge:
    """Return the edge of a view of an array that is laid out as `storage_spec`, and whose own edge is `source`."""
    if not view.numel:
        return rule_edge(
            name, [source], view, lambda grad: [grad.new_zeros(storage_spec.shape, dtype=storage_spec.dtype)]
        )
    bound, starts = window_of(storage_spec, view).reader(offset)
    return Edge(new_grad_fn(bound, [source], starts, name), 0)


def writing_edge(
    source: Edge | None, value: Edge | None, storage_spec: Spec, view: Spec, offset: int, name: str
) -> Edge:
    """Return the edge of an array that is laid out as `storage_spec`, once `value` is written to a view of it."""
    if not view.numel:
        return rule_edge(
            name, [source, value], storage_spec, lambda grad: [grad, grad.new_zeros(view.shape, dtype=view.dtype)]
        )
    bound, starts = window_of(storage_spec, view).writer(offset)
    return Edge(new_grad_fn(bound, [source, value], starts, name), 0)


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
