"""Muon (Jordan and others, 2024)."""

from __future__ import annotations

import jtensor
from jtensor import Tensor
from jtensor.optim._whole import Group, WholeTensorOptimizer
from jtensor.optim.optimizer import ParamsT


def _orthogonalized(matrix: Tensor, coefficients: tuple[float, float, float], steps: int, eps: float) -> Tensor:
    """Push the singular values towards 1 by Newton-Schulz steps, which the method takes in bfloat16."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalized(matrix.T, coefficients, steps, eps).T
    linear, cubic, quintic = coefficients
    x = matrix.bfloat16()
    x = x / x.norm().clamp(min=eps)
    for _ in range(steps):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon(WholeTensorOptimizer):
    """Moves each matrix along its momentum, made nearly orthogonal."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"adjust_lr_fn must be 'original' or 'match_rms_adamw', not {adjust_lr_fn!r}")
        settings = {"lr": lr, "weight_decay": weight_decay, "momentum": momentum, "nesterov": nesterov}
        iteration = {"ns_coefficients": ns_coefficients, "eps": eps, "ns_steps": ns_steps}
        super().__init__(params, settings | iteration | {"adjust_lr_fn": adjust_lr_fn})
        for group in self.param_groups:
            for param in group["params"]:
                if param.ndim != 2:
                    raise ValueError(f"Muon only supports 2D parameters, but one has the size {param.shape}")

    def _update_parameter(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state, lr, (rows, columns) = self.state[param], float(group["lr"]), param.shape
        if not state:
            state["momentum_buffer"] = jtensor.zeros_like(grad)
        average = state["momentum_buffer"].lerp_(grad, 1 - group["momentum"])
        direction = grad.lerp(average, group["momentum"]) if group["nesterov"] else average
        update = _orthogonalized(direction, group["ns_coefficients"], group["ns_steps"], group["eps"])
        as_adamw = group["adjust_lr_fn"] == "match_rms_adamw"
        scale = 0.2 * max(rows, columns) ** 0.5 if as_adamw else max(1, rows / columns) ** 0.5
        param.mul_(1 - lr * group["weight_decay"]).add_(update, alpha=-lr * scale)
