"""Averaged stochastic gradient descent (Polyak and Juditsky, 1992)."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jtensor import Tensor
from jtensor.optim._elementwise import (
    ElementwiseOptimizer,
    Group,
    apply_rule,
    full_state,
    loss_gradient,
    penalty,
)
from jtensor.optim._scalar_state import get_scalar, set_scalar
from jtensor.optim.optimizer import ParamsT


def _asgd_rule(
    param: Array,
    average: Array,
    grad: Array,
    decay: Array | None,
    shrinkage: Array,
    eta: Array,
    mu: Array,
    *,
    maximize: bool,
) -> tuple[Array, Array]:
    param = shrinkage * param - eta * loss_gradient(param, grad, decay, maximize)
    return param, jnp.where(mu == 1, param, average + mu * (param - average))


class ASGD(ElementwiseOptimizer):
    """Gradient descent with a decaying rate that also keeps the mean of the parameters after step `t0`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(
            params,
            {
                "lr": lr,
                "lambd": lambd,
                "alpha": alpha,
                "t0": t0,
                "weight_decay": weight_decay,
                "foreach": foreach,
                "maximize": maximize,
                "differentiable": differentiable,
                "capturable": capturable,
            },
        )

    def _update_parameter(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state, step = self._begin_update(param)
        lr, lambd = float(group["lr"]), float(group["lambd"])
        if "ax" not in state:
            state.update(eta=lr, mu=1.0, ax=full_state(param))
        eta, mu = get_scalar(state, "eta"), get_scalar(state, "mu")
        operands = (grad, penalty(group), 1 - lambd * eta, eta, mu)
        apply_rule(_asgd_rule, (param, state["ax"]), operands, maximize=group["maximize"])
        set_scalar(state, "eta", lr / (1 + lambd * lr * step) ** group["alpha"])
        set_scalar(state, "mu", 1 / max(1, step - group["t0"]))
