"""One hook over the gradients of several tensors."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, Literal

from jtensor._core.autograd import engine
from jtensor._core.autograd.graph import RemovableHandle
from jtensor._core.autograd.recording import edge_of
from jtensor._tensor import Tensor


class _Handles(RemovableHandle):
    def __init__(self, handles: Sequence[RemovableHandle]) -> None:
        super().__init__({})
        self.handles = tuple(handles)

    def remove(self) -> None:
        for handle in self.handles:
            handle.remove()


def register_multi_grad_hook(
    tensors: Sequence[Tensor], fn: Callable[[Any], None], *, mode: Literal["all", "any"] = "all"
) -> RemovableHandle:
    """Call `fn` once in each backward pass that reaches any of the tensors.

    In mode "all" it gets their gradients once the last is ready, with None for those that the pass does not compute.
    In mode "any" it gets the first gradient.
    """
    if mode not in ("all", "any"):
        raise ValueError(f"Expects mode to be one of ('all', 'any') but got {mode}")
    # The hooks live on these entries of the tape, so strong references would be a cycle.
    entries = [edge and weakref.ref(edge.grad_fn) for edge in map(edge_of, tensors)]
    by_pass: weakref.WeakKeyDictionary[engine.Pass, dict[int, Tensor] | None] = weakref.WeakKeyDictionary()

    def finish(current: engine.Pass) -> None:
        grads, by_pass[current] = by_pass[current], None
        if grads is not None:
            fn([grads.get(each) for each in range(len(entries))] if mode == "all" else grads.popitem()[1])

    def hook_for(position: int) -> Callable[[Tensor], None]:
        def hook(grad: Tensor) -> None:
            current = engine.current_pass()
            if current not in by_pass:
                by_pass[current] = {}
                current.callbacks.append(lambda: finish(current))  # a backward may give None where one was expected
            if (grads := by_pass[current]) is not None:
                grads[position] = grad
                if mode == "any" or len(grads) == sum(current.reaches(each()) for each in entries if each):
                    finish(current)

        return hook

    hooked = [(position, each) for position, each in enumerate(tensors) if mode == "all" or each.requires_grad]
    return _Handles([each.register_hook(hook_for(position)) for position, each in hooked])
