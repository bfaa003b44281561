"""Walking the tape."""

from __future__ import annotations

import threading
import types
from collections.abc import Callable, Container, Sequence
from typing import Any

from jtensor._core.autograd.graph import Accumulator, Edge, Entry, Grads, Hooks
from jtensor._core.autograd.recording import laid_out
from jtensor._core.storage.access import read
from jtensor._core.storage.fill import resumed
from jtensor._core.storage.numpy_alias import write_lock
from jtensor._core.tensor_impl import Tensor, wrap
from jtensor._engine import forking
from jtensor._engine.scheduler import cut, run_pending
from jtensor._engine.state import local, settings
from jtensor._types import layout
from jtensor._types.spec import Spec

_accumulating = threading.RLock()
forking.hold_across_fork(_accumulating)


class _Passes(threading.local):
    def __init__(self) -> None:
        self.callbacks: list[list[Callable[[], None]]] = []  # one list for each pass under way, innermost last


_passes = _Passes()
anomalies = types.SimpleNamespace(enabled=False, detect=False)


def in_backward() -> bool:
    """Return whether this thread is inside a backward pass."""
    return bool(_passes.callbacks)


def call_after_backward(callback: Callable[[], None]) -> None:
    """From inside a hook, have `callback` called when the outermost backward pass ends."""
    _passes.callbacks[0].append(callback)


def _grad_spec(tensor: Tensor) -> Spec:
    """A gradient is laid out as its leaf. For a leaf with gaps, and for a retained gradient, it is contiguous."""
    spec = tensor._spec
    if spec.dense and (spec.contiguous or tensor.is_leaf):
        return spec
    return spec.with_layout(spec.shape, layout.contiguous_strides(spec.shape))


def accumulate(tensor: Tensor, grad: Tensor) -> None:
    """Add to a tensor's `.grad`. Grad mode is on only under `create_graph`."""
    with _accumulating:
        if local.state.grad:
            tensor._grad = (
                laid_out(grad.clone(), _grad_spec(tensor).strides) if tensor._grad is None else tensor._grad + grad
            )
        elif tensor._grad is None:
            tensor._grad = wrap(read(grad), _grad_spec(tensor))
        else:
            storage = tensor._grad._storage
            with write_lock:
                if storage.shared is None:
                    storage.node = resumed(storage.node, storage.spec)
            tensor._grad.add_(grad)


def _in_order(roots: Sequence[Edge], ends: Container[Entry]) -> list[Entry]:
    """Return the entries behind the roots, latest first; a leaf's comes right after the last entry that feeds it."""
    rank: dict[Entry, float] = {entry: entry._sequence for entry, _ in roots}
    stack = list(rank)
    while stack:
        entry = stack.pop()
        for edge in () if entry in ends else entry._edges:
            if edge is None:
                continue
            source = edge[0]
            if type(source) is Accumulator:
                if source not in rank or rank[source] > entry._sequence:
                    rank[source] = entry._sequence - 0.5
            elif source not in rank:
                rank[source] = source._sequence
                stack.append(source)
    for entry, _ in roots:
        if type(entry) is Accumulator:
            rank[entry] = -1
    return sorted(rank, key=rank.__getitem__, reverse=True)


def has_hooks_behind(roots: Sequence[Edge]) -> bool:
    """Return whether a backward pass from `roots` would call a hook before it reaches the leaves."""
    return any(entry._hooks is not None and type(entry) is not Accumulator for entry in _in_order(roots, ()))


def _leading_to(targets: set[Entry], order: Sequence[Entry]) -> set[Entry]:
    """Return the entries whose backward must run for the targets to get their gradients."""
    found: set[Entry] = set()
    for entry in reversed(order):
        if any(edge and (edge[0] in targets or edge[0] in found) for edge in entry._edges):
            found.add(entry)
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


def _reach_leaf(entry: Accumulator, grad: Tensor | None) -> None:
    leaf = entry._leaf()
    if leaf is not None and leaf._edge is not None and grad is not None:
        accumulate(leaf, grad)
        for hook in list(entry._hooks.after_accumulating.values()) if entry._hooks else ():
            hook(leaf)


def _run_entry(entry: Entry, grads: Grads, create_graph: bool) -> Grads:
    if type(entry) is Accumulator:
        _reach_leaf(entry, grads[0])
        return ()
    found = entry._propagate(grads, create_graph)
    if anomalies.detect:
        for index, grad in enumerate(found):
            if grad is not None and (grad != grad).any():
                raise RuntimeError(f"Function '{entry.name()}' returned nan values in its {index}th output.")
    return found


def _run_hooked_entry(entry: Entry, hooks: Hooks, grads: Grads, create_graph: bool) -> Grads:
    for hook in list(hooks.before.values()):
        grads = hook(tuple(grads)) or grads
    found = _run_entry(entry, grads, create_graph)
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
    _passes.callbacks.append([])
    try:
        reached = _walk(roots, seeds, retain_graph, create_graph, targets, into_leaves, stop)
        for callback in _passes.callbacks[-1]:
            callback()
    finally:
        state.grad = outer_grad
        _passes.callbacks.pop()
    if not create_graph and not _passes.callbacks:
        # A loop that reads nothing still gives one program for each turn.
        if state.after_backward:
            state.anchor = None
            run_pending(state)
        state.after_backward = True
    return [reached[entry][index] if entry in reached else None for entry, index in targets or ()]


def _walk(
    roots: Sequence[Edge],
    seeds: Sequence[Tensor],
    retain_graph: bool,
    create_graph: bool,
    targets: Sequence[Edge] | None,
    into_leaves: bool,
    stop: bool,
) -> dict[Entry, list[Tensor | None]]:
    state = local.state
    wanted = {entry for entry, _ in targets or ()}
    ends = wanted if stop else set()
    order = _in_order(roots, ends)
    needed = None if targets is None else _leading_to(wanted, order) - ends
    if needed is not None and into_leaves:
        needed.update(entry for entry in wanted if type(entry) is Accumulator)
    waiting: dict[Entry, list[Tensor | None]] = {}
    reached = {}
    _deposit(waiting, roots, seeds)
    for entry in order:
        grads = waiting.pop(entry, None)
        if grads is None and entry._runs_without_grads:
            grads = [None] * len(entry._specs)
        runs = needed is None or entry in needed
        if grads is not None and (runs or entry in wanted):
            hooks = entry._hooks
            if hooks is not None and entry not in ends:
                _run_tensor_hooks(hooks, grads)
            if entry in wanted:
                reached[entry] = grads
            if runs and hooks is None:
                _deposit(waiting, entry._edges, _run_entry(entry, grads, create_graph))
            elif runs and hooks is not None:
                _deposit(waiting, entry._edges, _run_hooked_entry(entry, hooks, grads, create_graph))
        if runs and not retain_graph:
            entry._release()
        grads = None
        if state.load >= settings.budget:
            cut(state)
    return reached


def _deposit(waiting: dict[Entry, list[Tensor | None]], edges: Sequence[Edge | None], grads: Grads) -> None:
    for edge, grad in zip(edges, grads):
        if edge is not None and grad is not None:
            entry, index = edge
            sums = waiting.get(entry)
            if sums is None:
                if entry._specs:
                    sums = waiting[entry] = [None] * len(entry._specs)
                    sums[index] = grad
            else:
                earlier = sums[index]
                sums[index] = grad if earlier is None else earlier + grad
