"""Leaves that were given other `.data` between forward and backward, as in training with quantized weights.

Where PyTorch saves the leaf itself, backward finds the new values. Our tape saves storages, so it is mended beforehand.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence

from jtensor._core.autograd.graph import AccumulateGrad, Edge, GradFn
from jtensor._core.autograd.recording import KernelGradFn
from jtensor._core.autograd.saved_tensor import SavedTensor, save
from jtensor._core.tensor_impl import Storage

left_behind: weakref.WeakSet[Storage] = weakref.WeakSet()  # storages that a leaf has left, while anything holds them


def follow_moved_leaves(roots: Sequence[Edge]) -> None:
    """Make the `grad_fn`s behind `roots` read their leaves where those are now."""
    seen: set[GradFn] = set()
    stack = [grad_fn for grad_fn, _ in roots]
    while stack:
        grad_fn = stack.pop()
        if grad_fn not in seen:
            seen.add(grad_fn)
            stack += [edge.grad_fn for edge in grad_fn._edges if edge is not None]
            if isinstance(grad_fn, KernelGradFn) and grad_fn._bound.saves_leaf:
                _mend(grad_fn)


def _mend(grad_fn: KernelGradFn) -> None:
    saved = grad_fn._saved or []
    for index, (position, old) in enumerate(zip(grad_fn._vjp.needs, saved)):
        edge = grad_fn._edges[position]
        if (
            edge
            and isinstance(edge.grad_fn, AccumulateGrad)
            and isinstance(old, SavedTensor)
            and old.storage in left_behind
        ):
            leaf = edge.grad_fn.variable
            if leaf is not None and leaf._storage is not old.storage and leaf._spec.packed is old.spec.packed:
                saved[index] = save(leaf)._replace(version=old.version)
