"""Walking the tape."""

from __future__ import annotations

import operator
import threading
import types
from collections.abc import Callable, Container, Sequence
from typing import Any

from jtensor._core.autograd import replay
from jtensor._core.autograd.graph import AccumulateGrad, Edge, GradFn, Grads, Hooks
from jtensor._core.autograd.recording import invoke, laid_out
from jtensor._core.storage.access import read
from jtensor._core.storage.fill import resumed
from jtensor._core.storage.numpy_alias import write_lock
from jtensor._core.tensor_impl import Tensor, results, wrap
from jtensor._core.thread_state import local
from jtensor._engine.platform import forking
from jtensor._engine.state import settings
from jtensor._types import layout
from jtensor._types.spec import Spec

_is_folded = operator.attrgetter("_is_folded")
_accumulating = threading.RLock()
forking.hold_across_fork(_accumulating)


class Pass:
    """One backward pass that is under way."""

    def __init__(self) -> None:
        self.callbacks: list[Callable[[], None]] = []  # for when it ends
        self.visited: Container[GradFn] = ()

    def reaches(self, grad_fn: GradFn | None) -> bool:
        """Return whether this pass computes the gradients of that op's results."""
        return grad_fn in self.visited


class _Passes(threading.local):
    def __init__(self) -> None:
        self.stack: list[Pass] = []  # innermost last


_passes = _Passes()
anomalies = types.SimpleNamespace(enabled=False, detect=False)


def in_backward() -> bool:
    """Return whether this thread is inside a backward pass."""
    return bool(_passes.stack)


def current_pass() -> Pass:
    return _passes.stack[-1]


def call_after_backward(callback: Callable[[], None]) -> None:
    """From inside a hook, have `callback` called when the outermost backward pass ends."""
    _passes.stack[0].callbacks.append(callback)


def _grad_spec(tensor: Tensor) -> Spec:
    """A gradient is laid out as its leaf. For a leaf with gaps, and for a retained gradient, it is contiguous."""
    spec = tensor._spec
    if spec.dense and (spec.contiguous or tensor.is_leaf):
        return spec
    return spec.with_layout(spec.shape, layout.contiguous_strides(spec.shape))


def _accumulate_sparse(tensor: Tensor, grad: Tensor) -> None:
    """A sum of sparse gradients is sparse, and a dense one among them makes it dense."""
    if tensor._grad is None:
        tensor._grad = grad.clone()
    elif local.state.grad or (type(tensor._grad) is results.sparse_class and type(grad) is not results.sparse_class):
        tensor._grad = tensor._grad + grad
    else:
        tensor._grad.add_(grad)


def accumulate(tensor: Tensor, grad: Tensor) -> None:
    """Add to a tensor's `.grad`. Grad mode is on only under `create_graph`."""
    with _accumulating:
        if results.sparse_class in (type(grad), type(tensor._grad)):
            _accumulate_sparse(tensor, grad)
        elif local.state.grad:
            tensor._grad = (
                laid_out(grad.clone(), _grad_spec(tensor).strides) if tensor._grad is None else tensor._grad + grad
            )
        elif tensor._grad is None:
            node = grad._storage.node if grad._storage.spec is grad._spec else read(grad)
            tensor._grad = wrap(node, tensor._spec if tensor._spec.contiguous else _grad_spec(tensor))
            for level in local.state.levels:
                level.copy_tangent(tensor._grad, grad)
        else:
            storage = tensor._grad._storage
            with write_lock:
                if storage.shared is None:
                    storage.node = resumed(storage.node, storage.spec)
            tensor._grad.add_(grad)


def _in_order(roots: Sequence[Edge], ends: Container[GradFn]) -> list[GradFn]:
    """Return the `grad_fn`s behind the roots, latest first; a leaf's comes right after the last that feeds it."""
    rank: dict[GradFn, float] = {grad_fn: grad_fn._sequence for grad_fn, _ in roots}
    stack = list(rank)
    while stack:
        grad_fn = stack.pop()
        for edge in () if grad_fn in ends else grad_fn._edges:
            if edge is None:
                continue
            source = edge.grad_fn
            if type(source) is AccumulateGrad:
                if source not in rank or rank[source] > grad_fn._sequence:
                    rank[source] = grad_fn._sequence - 0.5
            elif source not in rank:
                rank[source] = source._sequence
                stack.append(source)
    for grad_fn, _ in roots:
        if type(grad_fn) is AccumulateGrad:
            rank[grad_fn] = -1
    return sorted(rank, key=rank.__getitem__, reverse=True)


def has_hooks_behind(roots: Sequence[Edge]) -> bool:
    """Return whether a backward pass from `roots` would call a hook before it reaches the leaves."""
    return any(grad_fn._hooks is not None and type(grad_fn) is not AccumulateGrad for grad_fn in _in_order(roots, ()))


def spans_devices(roots: Sequence[Edge]) -> bool:
    """Return whether a backward pass from `roots` would move a gradient to another device."""
    return len({spec.device for grad_fn in _in_order(roots, ()) for spec in grad_fn._specs}) > 1


def _leading_to(targets: set[GradFn], order: Sequence[GradFn]) -> set[GradFn]:
    """Return the `grad_fn`s whose backward must run for the targets to get their gradients."""
    found: set[GradFn] = set()
    for grad_fn in reversed(order):
        if any(edge and (edge.grad_fn in targets or edge.grad_fn in found) for edge in grad_fn._edges):
            found.add(grad_fn)
    return found


def _checked(replacement: Any, grad: Tensor) -> Tensor:
    if replacement is None:
        return grad
    if not isinstance(replacement, Tensor):
        raise TypeError(f"a hook must return a Tensor or None, not {type(replacement).__name__}")
    old, new = grad._spec, replacement._spec
    if (old.shape, old.dtype, old.device) != (new.shape, new.dtype, new.device):
        raise RuntimeError(
            f"a hook has changed the size, type or device of a gradient, from {old.dtype._name}{list(old.shape)} on "
            f"{old.device} to {new.dtype._name}{list(new.shape)} on {new.device}"
        )
    return replacement


def _run_tensor_hooks(hooks: Hooks, grads: list[Tensor | None]) -> None:
    for index, grad in enumerate(grads):
        if grad is None:
            continue
        for hook in list(hooks.on_result.get(index, {}).values()):
            grad = grads[index] = _checked(hook(grad), grad)
        if (retained := hooks.retained.get(index)) and (tensor := retained()) is not None:
            accumulate(tensor, grad)


def _reach_leaf(grad_fn: AccumulateGrad, grad: Tensor | None) -> None:
    leaf = grad_fn._leaf()
    if leaf is not None and leaf._edge is not None and grad is not None:
        accumulate(leaf, grad)
        for hook in list(grad_fn._hooks.after_accumulating.values()) if grad_fn._hooks else ():
            hook(leaf)


def _run_grad_fn(grad_fn: GradFn, grads: Grads, create_graph: bool) -> Grads:
    if type(grad_fn) is AccumulateGrad:
        _reach_leaf(grad_fn, grads[0])
        return ()
    found = grad_fn._propagate(grads, create_graph)
    if anomalies.detect:
        for index, grad in enumerate(found):
            if grad is not None and grad.isnan().any():
                raise RuntimeError(f"Function '{grad_fn.name()}' returned nan values in its {index}th output.")
    return found


def _run_hooked_grad_fn(grad_fn: GradFn, hooks: Hooks, grads: Grads, create_graph: bool) -> Grads:
    for hook in list(hooks.before.values()):
        grads = hook(tuple(grads)) or grads
    found = _run_grad_fn(grad_fn, grads, create_graph)
    for hook in list(hooks.after.values()):
        found = hook(tuple(found), tuple(grads)) or found
    return found


def run_backward(
    roots: Sequence[Edge],
    seeds: Sequence[Tensor],
    retain_graph: bool,
    create_graph: bool,
    targets: Sequence[Edge] | None = None,
    into_leaves: bool = True,
    stop: bool = False,
) -> list[Tensor | None]:
    """Propagate `seeds` from `roots`, and return the gradient at each of `targets`.

    With `targets`, only what leads to them runs. With `into_leaves`, leaves that are reached add to their `.grad`.
    With `stop`, the pass is part of a larger one, which will run the targets' hooks and what lies behind them.
    """
    state = local.state
    outer_grad, state.grad = state.grad, create_graph
    _passes.stack.append(Pass())
    try:
        order = _in_order(roots, {grad_fn for grad_fn, _ in targets or ()} if stop else ())
        is_plain = targets is None and not create_graph and not anomalies.detect
        if is_plain and (tape := replay.tape_of(order, roots, seeds, retain_graph)) is not None:
            reached: Any = {}
            for leaf, grad in tape.gradients(lambda: _walk(order, roots, seeds, retain_graph), retain_graph):
                _reach_leaf(leaf, grad)  # type: ignore[arg-type]
        else:
            reached, _ = _walk(order, roots, seeds, retain_graph, create_graph, targets, into_leaves, stop)
        for callback in _passes.stack[-1].callbacks:
            callback()
    finally:
        state.grad = outer_grad
        _passes.stack.pop().callbacks.clear()  # one that refers to its pass would make a cycle
    if not create_graph and not _passes.stack:
        state.scheduler.backward_finished()
    return [reached[grad_fn][index] if grad_fn in reached else None for grad_fn, index in targets or ()]


def _walk(
    order: list[GradFn],
    roots: Sequence[Edge],
    seeds: Sequence[Tensor],
    retain_graph: bool,
    create_graph: bool = False,
    targets: Sequence[Edge] | None = None,
    into_leaves: bool = False,
    stop: bool = False,
) -> tuple[dict[GradFn, list[Tensor | None]], list[GradFn]]:
    """Return the gradients at the targets, or at the leaves if they are not accumulated, and all that was visited."""
    state = local.state
    wanted = {grad_fn for grad_fn, _ in targets or ()}
    ends = wanted if stop else set()
    if any(map(_is_folded, order)):
        for grad_fn in order:
            grad_fn._unfold()
        order = _in_order(roots, ends)
    needed = None if targets is None else _leading_to(wanted, order) - ends
    if needed is not None and into_leaves:
        needed.update(grad_fn for grad_fn in wanted if type(grad_fn) is AccumulateGrad)
    current_pass().visited = order if needed is None else needed | wanted.intersection(order)
    waiting: dict[GradFn, list[Tensor | None]] = {}
    reached = {}
    _deposit(waiting, roots, seeds)
    for grad_fn in order:
        grads = waiting.pop(grad_fn, None)
        if grads is None and grad_fn._runs_without_grads:
            grads = [None] * len(grad_fn._specs)
        runs = needed is None or grad_fn in needed
        if grads is not None and (runs or grad_fn in wanted):
            hooks = grad_fn._hooks
            if hooks is not None and grad_fn not in ends:
                _run_tensor_hooks(hooks, grads)
            if grad_fn in wanted:
                reached[grad_fn] = grads
            if runs and hooks is not None:
                _deposit(waiting, grad_fn._edges, _run_hooked_grad_fn(grad_fn, hooks, grads, create_graph))
            elif runs and type(grad_fn) is AccumulateGrad:
                if into_leaves:
                    _reach_leaf(grad_fn, grads[0])
                else:
                    reached[grad_fn] = grads
            elif runs and anomalies.detect:
                _deposit(waiting, grad_fn._edges, _run_grad_fn(grad_fn, grads, create_graph))
            elif runs and not (grad_fn._bound.adder and _added_in_place(waiting, grad_fn, grads[0])):
                _deposit(waiting, grad_fn._edges, grad_fn._propagate(grads, create_graph))
        if runs and not retain_graph and type(grad_fn) is not AccumulateGrad:
            grad_fn._release()
        grads = None  # or a flush here would have to store them
        state.scheduler.is_training_step = True
        if state.scheduler.load >= settings.budget:
            state.scheduler.op_finished()
    return reached, order


def _added_in_place(waiting: dict[GradFn, list[Tensor | None]], slicing: GradFn, grad: Tensor | None) -> bool:
    """Add a slice's gradient to what its source has so far. Padding each would make a loop over slices quadratic."""
    state, (edge,) = local.state, slicing._edges
    if edge is None or (sums := waiting.get(edge.grad_fn)) is None or state.grad or state.scope or state.levels:
        return False
    earlier = sums[edge.output_nr]
    if not (earlier is not None and grad is not None and type(earlier) is type(grad) is results.tensor_class):
        return False
    sums[edge.output_nr] = invoke(slicing._bound.adder(), (earlier, grad), slicing._scalars, state)
    return True


def _deposit(waiting: dict[GradFn, list[Tensor | None]], edges: Sequence[Edge | None], grads: Grads) -> None:
    for edge, grad in zip(edges, grads):
        if edge is not None and grad is not None:
            grad_fn, index = edge
            sums = waiting.get(grad_fn)
            if sums is None:
                if grad_fn._specs:
                    sums = waiting[grad_fn] = [None] * len(grad_fn._specs)
                    sums[index] = grad
            else:
                earlier = sums[index]
                sums[index] = grad if earlier is None else earlier + grad
