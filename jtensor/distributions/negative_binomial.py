"""The negative binomial distribution."""

from __future__ import annotations

import jtensor
from jtensor import Tensor
from jtensor.distributions import constraints
from jtensor.distributions._shared import ProbsOrLogits, given_form
from jtensor.distributions.distribution import Shape
from jtensor.distributions.gamma import Gamma
from jtensor.distributions.utils import (
    broadcast_all,
)

__all__ = ["NegativeBinomial"]


class NegativeBinomial(ProbsOrLogits):
    """The number of successes before `total_count` failures."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        form, value = given_form(probs, logits)
        if isinstance(total_count, Tensor) and not total_count.is_floating_point():
            total_count = total_count.to(jtensor.as_tensor(value).dtype)
        count, value = broadcast_all(total_count, value)
        self.total_count = count.to(value.dtype)
        self._store(form, value)
        super().__init__(value.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with jtensor.no_grad():
            return jtensor.poisson(Gamma(self.total_count, (-self.logits).exp(), False).sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        trials = self.total_count + value
        log_orderings = trials.lgamma() - (value + 1.0).lgamma() - self.total_count.lgamma()
        return log_orderings.masked_fill(trials == 0, 0) + self._log_chance(value, self.total_count)
