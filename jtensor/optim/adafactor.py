"""Adafactor (Shazeer and Stern, 2018)."""

from __future__ import annotations

import jtensor
from jtensor import Tensor
from jtensor.optim._whole import Group, WholeTensorOptimizer
from jtensor.optim.optimizer import ParamsT


def _root_mean_square(x: Tensor) -> Tensor:
    return x.norm() / x.numel() ** 0.5


class Adafactor(WholeTensorOptimizer):
    """Scales steps by a running mean square, which for a matrix is kept only by row and by column."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        if not (beta2_decay <= 0 and d >= 1 and (eps[0] or 0) >= 0 and eps[1] >= 0):
            raise ValueError(f"Expected beta2_decay <= 0, d >= 1 and eps >= 0, but got {beta2_decay}, {d} and {eps}")
        settings = {"lr": lr, "beta2_decay": beta2_decay, "eps": eps, "d": d, "weight_decay": weight_decay}
        super().__init__(params, settings | {"foreach": foreach, "maximize": maximize})

    def _update_parameter(self, param: Tensor, grad: Tensor, group: Group) -> None:
        state, shape = self.state[param], param.shape
        if not state:
            state["step"] = jtensor.zeros((), device="cpu")
            if param.ndim > 1:
                state["row_var"] = grad.new_zeros(*shape[:-1], 1)
                state["col_var"] = grad.new_zeros(*shape[:-2], 1, shape[-1])
            else:
                state["variance"] = jtensor.zeros_like(grad)
        state["step"] += 1
        step, lr, (floor, least_scale) = state["step"], float(group["lr"]), group["eps"]
        floor = jtensor.finfo(param.dtype).eps if floor is None else floor
        square, novelty = grad * grad, (step.double() ** group["beta2_decay"]).to(param.dtype)
        if param.ndim > 1:
            rows = state["row_var"].lerp_(square.mean(-1, keepdim=True), novelty)
            columns = state["col_var"].lerp_(square.mean(-2, keepdim=True), novelty)
            variance = rows * columns / rows.mean(-2, keepdim=True).clamp(min=floor)
        else:
            variance = state["variance"].lerp_(square, novelty)
        update = variance.clamp(min=floor * floor).rsqrt() * (-grad if group["maximize"] else grad)
        rate = _root_mean_square(param).clamp(min=least_scale) * step.rsqrt().clamp(max=lr)
        rate = rate / (_root_mean_square(update) / group["d"]).clamp(min=1)
        param.mul_(1 - lr * group["weight_decay"]).sub_(rate * update)
