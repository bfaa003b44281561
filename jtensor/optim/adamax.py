"""Adam in the infinity norm (Kingma and Ba, 2015)."""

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


def _adamax_rule(
    param: Array,
    mean: Array,
    peak: Array,
    grad: Array,
    decay: Array | None,
    step_size: Array,
    gain1: Array,
    beta2: Array,
    eps: Array,
    *,
    maximize: bool,
) -> tuple[Array, Array, Array]:
    grad = loss_gradient(param, grad, decay, maximize)
    mean = mean + gain1 * (grad - mean)
    peak = jnp.maximum(beta2 * peak, jnp.abs(grad) + eps)
    return param - step_size * mean / peak, mean, peak


class Adamax(ElementwiseOptimizer):
    """Divides a running mean of the gradient by a decaying maximum of its magnitude."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(
            params,
            {
                "lr": lr,
                "betas": betas,
                "eps": eps,
                "weight_decay": weight_decay,
                "foreach": foreach,
                "maximize": maximize,
                "differentiable": differentiable,
                "capturable": capturable,
            },
        )

    def _update_parameter(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state, step = self._begin_update(param, "exp_avg", "exp_inf")
        beta1, beta2 = map(float, group["betas"])
        operands = (grad, penalty(group), float(group["lr"]) / (1 - beta1**step), 1 - beta1, beta2, float(group["eps"]))
        apply_rule(_adamax_rule, (param, state["exp_avg"], state["exp_inf"]), operands, maximize=group["maximize"])
