"""Resilient backpropagation (Riedmiller and Braun, 1993)."""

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
)
from jtensor.optim.optimizer import ParamsT


def _rprop_rule(
    param: Array,
    previous: Array,
    size: Array,
    grad: Array,
    shrink: Array,
    grow: Array,
    smallest: Array,
    largest: Array,
    *,
    maximize: bool,
) -> tuple[Array, Array, Array]:
    grad = loss_gradient(param, grad, None, maximize)
    agreement = grad * previous
    size = jnp.where(agreement > 0, size * grow, jnp.where(agreement < 0, size * shrink, size))
    size = jnp.clip(size, smallest, largest)
    grad = jnp.where(agreement < 0, jnp.zeros_like(grad), grad)
    # PyTorch's sign of NaN is 0; JAX's is NaN.
    return jnp.where(grad > 0, param - size, jnp.where(grad < 0, param + size, param)), grad, size


class Rprop(ElementwiseOptimizer):
    """Follows the gradient's sign, with a step that grows while the sign holds and shrinks when it flips."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Invalid eta values: {etas[0]}, {etas[1]}")
        super().__init__(
            params,
            {
                "lr": lr,
                "etas": etas,
                "step_sizes": step_sizes,
                "foreach": foreach,
                "maximize": maximize,
                "differentiable": differentiable,
                "capturable": capturable,
            },
        )

    def _update_parameter(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state, _ = self._begin_update(param, "prev")
        if "step_size" not in state:
            state["step_size"] = full_state(param, float(group["lr"]))
        operands = (grad, *map(float, group["etas"]), *map(float, group["step_sizes"]))
        apply_rule(_rprop_rule, (param, state["prev"], state["step_size"]), operands, maximize=group["maximize"])
