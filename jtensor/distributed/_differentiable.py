"""A sum over the processes that gradients pass through, for batch statistics."""

from __future__ import annotations

from typing import Any

from jtensor._tensor import Tensor
from jtensor.autograd import Function
from jtensor.distributed._collectives import Group, all_reduce


class SumOverProcesses(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, group: Group) -> Tensor:
        ctx.group, total = group, tensor.clone()
        all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return SumOverProcesses.apply(grad, ctx.group), None
