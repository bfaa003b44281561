"""What the tape keeps of a tensor for backward: where it lies, and the version that it had."""

from __future__ import annotations

from collections.abc import Sequence

from jtensor._core.autograd.graph import Edge, GradFn
from jtensor._core.storage.access import load
from jtensor._core.tensor_impl import Storage, Tensor, VersionCounter, alias
from jtensor._engine.node import Node
from jtensor._engine.state import ThreadState
from jtensor._types.spec import Spec

Saved = tuple[Storage, Spec, int, VersionCounter, int]  # the last is the version that backward must find


class AllRecomputed(BaseException):
    """Ends a checkpoint's second run at its last saved tensor. A function's `except Exception` lets it pass."""

    results: Sequence[Tensor] = ()  # of the op that saved it


def save(tensor: Tensor) -> Saved:
    counter = tensor._counter
    return tensor._storage, tensor._spec, tensor._offset, counter, counter.version


def check_unchanged(saved: Saved, grad_fn: GradFn) -> None:
    _, spec, _, counter, version = saved
    if counter.version != version:
        raise RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace operation: "
            f"[torch.{spec.dtype._label}Tensor {list(spec.shape)}], which {grad_fn.name()} saved, is at version "
            f"{counter.version}; expected version {version} instead"
        )


def restored(saved: Saved, grad_fn: GradFn, edge: Edge | None) -> Tensor:
    check_unchanged(saved, grad_fn)
    tensor = alias(*saved[:4])
    tensor._edge = edge
    return tensor


def freed_error() -> RuntimeError:
    return RuntimeError(
        "Trying to backward through the graph a second time (or directly access saved tensors after they have already "
        "been freed). Pass retain_graph=True to the first backward() to keep them."
    )


def read_again(saved: Saved, state: ThreadState) -> Node:
    """Return a node for a saved view: the forward pass's own, if that is still pending and reads the same values."""
    storage, spec, offset = saved[:3]
    _, node = state.views_read.get(id(saved), (None, None))
    if node is not None and node.value is None and node.inputs and node.inputs[0] is storage.node:
        return node
    return load(storage, spec, offset, False)
