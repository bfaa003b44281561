"""Adam for sparse gradients."""

from __future__ import annotations

import math

import jax.numpy as jnp
from jax import Array

from jtensor import Tensor
from jtensor.optim._elementwise import Group, full_state
from jtensor.optim._sparse import apply_rule_at_entries
from jtensor.optim._whole import WholeTensorOptimizer
from jtensor.optim.optimizer import ParamsT


def _sparse_adam_rule(
    param: Array,
    mean: Array,
    square: Array,
    grad: Array,
    size: Array,
    gain1: Array,
    gain2: Array,
    eps: Array,
    *,
    maximize: bool,
) -> tuple[Array, Array, Array]:
    mean = mean + gain1 * ((-grad if maximize else grad) - mean)
    square = square + gain2 * (grad * grad - square)
    return param - size * mean / (jnp.sqrt(square) + eps), mean, square


class SparseAdam(WholeTensorOptimizer):
    """Adam that moves the parameter and its moments only where the gradient has entries."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        for name, value in (("learning rate", lr), ("epsilon value", eps)):
            if not all(each > 0 for each in (value.flatten() if isinstance(value, Tensor) else [value])):
                raise ValueError(f"Invalid {name}: {value}")
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "maximize": maximize})
        if any(param.is_sparse or param.is_complex() for param in self._all_params()):
            raise ValueError("SparseAdam requires dense, real parameters")

    def _update_parameter(self, param: Tensor, grad: Tensor, group: Group) -> None:
        if not grad.is_sparse:
            raise RuntimeError("SparseAdam does not support dense gradients, please consider Adam instead")
        state = self.state[param]
        if not state:
            state.update(step=0, exp_avg=full_state(param), exp_avg_sq=full_state(param))
        state["step"] += 1
        (beta1, beta2), step = map(float, group["betas"]), int(state["step"])
        size = float(group["lr"]) * math.sqrt(1 - beta2**step) / (1 - beta1**step)
        apply_rule_at_entries(
            _sparse_adam_rule,
            (param, state["exp_avg"], state["exp_avg_sq"]),
            grad,
            (size, 1 - beta1, 1 - beta2, float(group["eps"])),
            maximize=group.get("maximize", False),
        )
