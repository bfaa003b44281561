"""Rectified Adam (Liu et al., 2020)."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import Array

from jtensor import Tensor
from jtensor.optim._elementwise import (
    ElementwiseOptimizer,
    Group,
    apply_rule,
)
from jtensor.optim.adam import _advance_moments, _moment_operands
from jtensor.optim.optimizer import ParamsT


def _radam_rule(*arrays: Any, maximize: bool) -> tuple[Array, Array, Array]:
    *inputs, step_size, rectifier, eps = arrays
    param, mean, square, _ = _advance_moments(*inputs, maximize=maximize)
    direction = jnp.where(rectifier > 0, mean * rectifier / (jnp.sqrt(square) + eps), mean)
    return param - step_size * direction, mean, square


def _rectifier(beta2: float, step: float) -> float:
    """Return the factor of the adaptive step, bias correction included, or 0 while its variance is intractable."""
    correction = 1 - beta2**step
    limit = 2 / (1 - beta2) - 1
    length = limit - 2 * step * beta2**step / correction
    if length <= 5:
        return 0.0
    return (correction * (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)) ** 0.5


class RAdam(ElementwiseOptimizer):
    """Adam that takes plain momentum steps until its estimate of the mean square can be trusted."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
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
                "maximize": maximize,
                "foreach": foreach,
                "capturable": capturable,
                "decoupled_weight_decay": decoupled_weight_decay,
                "differentiable": differentiable,
            },
        )

    def _update_parameter(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state, step = self._begin_update(param, "exp_avg", "exp_avg_sq")
        beta1, beta2, shared = _moment_operands(group)
        operands = (grad, *shared, float(group["lr"]) / (1 - beta1**step), _rectifier(beta2, step), float(group["eps"]))
        apply_rule(_radam_rule, (param, state["exp_avg"], state["exp_avg_sq"]), operands, maximize=group["maximize"])
