"""The binary Concrete distribution (Maddison, Mnih and Teh, 2017)."""

from __future__ import annotations

import jtensor
from jtensor import Tensor
from jtensor.distributions import constraints
from jtensor.distributions._shared import ProbsOrLogits, given_form
from jtensor.distributions.distribution import Shape
from jtensor.distributions.transformed_distribution import TransformedDistribution
from jtensor.distributions.transforms import (
    SigmoidTransform,
)
from jtensor.distributions.utils import (
    _softplus,
    broadcast_all,
    clamp_probs,
)

__all__ = ["LogitRelaxedBernoulli", "RelaxedBernoulli"]


class LogitRelaxedBernoulli(ProbsOrLogits):
    """The log-odds of a RelaxedBernoulli draw: a logistic distribution."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.real

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        form, value = given_form(probs, logits)
        self._store(form, *broadcast_all(value))
        super().__init__(self.param_shape, validate_args=validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        uniform = jtensor.rand(self._extended_shape(sample_shape), dtype=self._param.dtype, device=self._param.device)
        return (clamp_probs(uniform).logit() + clamp_probs(self.probs).logit()) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        gap = self.logits - value * self.temperature
        return (self.temperature * jtensor.ones_like(gap)).log() + gap - 2 * _softplus(gap)


class RelaxedBernoulli(TransformedDistribution):
    """A differentiable draw between 0 and 1, which becomes a Bernoulli one as `temperature` falls to zero."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.unit_interval
    has_rsample = True
    base_dist: LogitRelaxedBernoulli

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)

    @property
    def temperature(self) -> Tensor:
        return self.base_dist.temperature

    @property
    def logits(self) -> Tensor:
        return self.base_dist.logits

    @property
    def probs(self) -> Tensor:
        return self.base_dist.probs
