"""Adam with Nesterov momentum (Dozat, 2016)."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import Array

from jtensor import Tensor
from jtensor.optim._elementwise import (
    ElementwiseOptimizer,
    Group,
    apply_rule,
    full_state,
)
from jtensor.optim._scalar_state import get_scalar, set_scalar
from jtensor.optim.adam import _advance_moments, _moment_operands
from jtensor.optim.optimizer import ParamsT


def _nadam_rule(*arrays: Any, maximize: bool) -> tuple[Array, Array, Array]:
    *inputs, grad_weight, mean_weight, correction, eps = arrays
    param, mean, square, grad = _advance_moments(*inputs, maximize=maximize)
    return param - (grad_weight * grad + mean_weight * mean) / (jnp.sqrt(square / correction) + eps), mean, square


class NAdam(ElementwiseOptimizer):
    """Adam that looks one step ahead along its momentum, which warms up over time."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params,
            {
                "lr": lr,
                "betas": betas,
                "eps": eps,
                "weight_decay": weight_decay,
                "momentum_decay": momentum_decay,
                "decoupled_weight_decay": decoupled_weight_decay,
                "maximize": maximize,
                "foreach": foreach,
                "capturable": capturable,
                "differentiable": differentiable,
            },
        )

    def _update_parameter(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state, step = self._begin_update(param)
        if "mu_product" not in state:
            state.update(mu_product=1.0, exp_avg=full_state(param), exp_avg_sq=full_state(param))
        beta1, beta2, shared = _moment_operands(group)
        lr, warmup = float(group["lr"]), float(group["momentum_decay"])
        mu = beta1 * (1 - 0.5 * 0.96 ** (step * warmup))
        next_mu = beta1 * (1 - 0.5 * 0.96 ** ((step + 1) * warmup))
        product = get_scalar(state, "mu_product")
        product *= float(state["mu_product"].dtype._numpy.type(mu))  # PyTorch multiplies in the precision of the state.
        product = set_scalar(state, "mu_product", product)
        grad_weight = lr * (1 - mu) / (1 - product)
        mean_weight = lr * next_mu / (1 - product * next_mu)
        operands = (grad, *shared, grad_weight, mean_weight, 1 - beta2**step, float(group["eps"]))
        apply_rule(_nadam_rule, (param, state["exp_avg"], state["exp_avg_sq"]), operands, maximize=group["maximize"])
