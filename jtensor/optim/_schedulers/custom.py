"""Schedules given by the user's own functions of the epoch."""

from __future__ import annotations

import types
from collections.abc import Callable, Sequence
from typing import Any

from jtensor.optim._schedulers.base import LRScheduler, Rates, per_group, read_rates
from jtensor.optim.optimizer import Optimizer


def save_callable(function: Any) -> dict[str, Any] | None:
    """Return the attributes of a callable object. A function has no state, and is not saved."""
    return (
        None if isinstance(function, types.FunctionType) or not hasattr(function, "__dict__") else dict(vars(function))
    )


def load_callable(function: Any, saved: dict[str, Any] | None) -> None:
    if saved is not None:
        vars(function).update(saved)


class _FunctionSchedule(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        state["lr_lambdas"] = [save_callable(function) for function in state.pop("lr_lambdas")]
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})
        for function, saved in zip(self.lr_lambdas, state_dict["lr_lambdas"]):
            load_callable(function, saved)


class LambdaLR(_FunctionSchedule):
    """Sets the rate to the base rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> Rates:
        self._warn_outside_step()
        return [base * function(self.last_epoch) for base, function in zip(self.base_lrs, self.lr_lambdas)]


class MultiplicativeLR(_FunctionSchedule):
    """Multiplies the rate by `lr_lambda(epoch)` every epoch."""

    def get_lr(self) -> Rates:
        self._warn_outside_step()
        rates = read_rates(self.optimizer)
        if self._is_initial:
            return rates
        return [rate * function(self.last_epoch) for rate, function in zip(rates, self.lr_lambdas)]
