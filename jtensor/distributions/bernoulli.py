"""The Bernoulli distribution."""

from __future__ import annotations

import math

import jtensor
from jtensor import Tensor
from jtensor.distributions import constraints
from jtensor.distributions._shared import ProbsOrLogits, given_form
from jtensor.distributions.distribution import Shape
from jtensor.distributions.exp_family import ExponentialFamily
from jtensor.distributions.utils import (
    broadcast_all,
)

__all__ = ["Bernoulli"]


class Bernoulli(ProbsOrLogits, ExponentialFamily):
    """One trial, which gives 1 with probability `probs` and otherwise 0."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.boolean
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        form, value = given_form(probs, logits)
        self._store(form, *broadcast_all(value))
        super().__init__(self.param_shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return jtensor.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return self._log_chance(value, 1 - value)

    def entropy(self) -> Tensor:
        return -self._log_chance(self.probs, 1 - self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._over_batch(jtensor.arange(2, dtype=self._param.dtype, device=self._param.device), expand)
