"""RMSprop (Tieleman and Hinton, 2012) and its centered form (Graves, 2013)."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import Array

from jtensor import Tensor
from jtensor.optim._elementwise import (
    ElementwiseOptimizer,
    Group,
    apply_rule,
    loss_gradient,
    penalty,
)
from jtensor.optim.optimizer import ParamsT


def _rmsprop_rule(param: Array, square: Array, *arrays: Any, centered: bool, maximize: bool) -> tuple[Array, ...]:
    # `extra` starts with the velocity if there is momentum, and ends with the mean gradient if centered.
    *extra, grad, decay, lr, alpha, gain, eps, momentum = arrays
    grad = loss_gradient(param, grad, decay, maximize)
    variance = square = alpha * square + gain * grad * grad
    if centered:
        mean = extra[-1] = extra[-1] + gain * (grad - extra[-1])
        variance = square - mean * mean
    direction = grad / (jnp.sqrt(variance) + eps)
    if momentum is not None:
        direction = extra[0] = momentum * extra[0] + direction
    return param - lr * direction, square, *extra


class RMSprop(ElementwiseOptimizer):
    """Divides the gradient by the root of its running mean square, or of its running variance."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if not alpha >= 0:
            raise ValueError(f"Invalid alpha value: {alpha}")
        super().__init__(
            params,
            {
                "lr": lr,
                "momentum": momentum,
                "alpha": alpha,
                "eps": eps,
                "centered": centered,
                "weight_decay": weight_decay,
                "capturable": capturable,
                "foreach": foreach,
                "maximize": maximize,
                "differentiable": differentiable,
            },
        )

    def _update_parameter(self, param: Tensor, grad: Tensor, group: Group) -> None:
        alpha, momentum, centered = float(group["alpha"]), float(group["momentum"]), group["centered"]
        moments = ["square_avg"]
        if momentum:
            moments.append("momentum_buffer")
        if centered:
            moments.append("grad_avg")
        state, _ = self._begin_update(param, *moments)
        targets = (param, *map(state.__getitem__, moments))
        operands = (grad, penalty(group), float(group["lr"]), alpha, 1 - alpha, float(group["eps"]), momentum or None)
        apply_rule(_rmsprop_rule, targets, operands, centered=centered, maximize=group["maximize"])
