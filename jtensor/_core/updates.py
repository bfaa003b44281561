"""Updating several tensors in place with one recorded op, as an optimizer does for a parameter and its moments."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from jtensor._core.apply import apply_many
from jtensor._core.base import Tensor
from jtensor._core.kernel import SAME, Function, Kernel, elementwise
from jtensor._core.writing import write
from jtensor._engine.evaluation import cut
from jtensor._engine.state import local, settings


@functools.cache
def _kernel(rule: Function) -> Kernel:
    def function(*operands: Any, **options: Any) -> tuple[Any, ...]:
        result = rule(*operands, **options)
        return tuple(result) if isinstance(result, (tuple, list)) else (result,)

    return elementwise(function, rule.__name__, SAME, differentiable=False)


def update_in_place(rule: Function, targets: Sequence[Tensor], operands: Sequence[Any], **options: Any) -> None:
    """Write `rule(*targets, *operands, **options)`, an elementwise function, to the targets, off the tape."""
    state = local.state
    outer = state.grad, state.holding
    state.grad, state.holding = False, True
    try:
        for target, result in zip(targets, apply_many(_kernel(rule), *targets, *operands, **options), strict=True):
            if result._spec.shape != target._spec.shape:
                raise RuntimeError(
                    f"an update of shape {list(result.shape)} does not fit a tensor of shape {list(target.shape)}"
                )
            write(target, result)
    finally:
        state.grad, state.holding = outer
    if state.load >= settings.budget:
        cut(state)
