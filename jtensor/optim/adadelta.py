"""Adadelta (Zeiler, 2012)."""

from __future__ import annotations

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


def _adadelta_rule(
    param: Array,
    square: Array,
    delta_square: Array,
    grad: Array,
    decay: Array | None,
    lr: Array,
    rho: Array,
    gain: Array,
    eps: Array,
    *,
    maximize: bool,
) -> tuple[Array, Array, Array]:
    grad = loss_gradient(param, grad, decay, maximize)
    square = rho * square + gain * grad * grad
    delta = jnp.sqrt(delta_square + eps) / jnp.sqrt(square + eps) * grad
    return param - lr * delta, square, rho * delta_square + gain * delta * delta


class Adadelta(ElementwiseOptimizer):
    """Scales the gradient by the size of recent updates over the size of recent gradients."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if not 0 <= rho <= 1:
            raise ValueError(f"Invalid rho value: {rho}")
        super().__init__(
            params,
            {
                "lr": lr,
                "rho": rho,
                "eps": eps,
                "weight_decay": weight_decay,
                "maximize": maximize,
                "capturable": capturable,
                "foreach": foreach,
                "differentiable": differentiable,
            },
        )

    def _update_parameter(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state, _ = self._begin_update(param, "square_avg", "acc_delta")
        rho = float(group["rho"])
        operands = (grad, penalty(group), float(group["lr"]), rho, 1 - rho, float(group["eps"]))
        targets = (param, state["square_avg"], state["acc_delta"])
        apply_rule(_adadelta_rule, targets, operands, maximize=group["maximize"])
