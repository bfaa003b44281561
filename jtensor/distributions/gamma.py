"""The gamma distribution."""

from __future__ import annotations

import jtensor
from jtensor import Tensor
from jtensor.distributions import constraints
from jtensor.distributions.distribution import Shape
from jtensor.distributions.exp_family import ExponentialFamily
from jtensor.distributions.utils import (
    broadcast_all,
)

__all__ = ["Gamma"]


class Gamma(ExponentialFamily):
    """A distribution of positive numbers with shape `concentration` and inverse scale `rate`."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate.square()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        draw = jtensor._standard_gamma(self.concentration.expand(self._extended_shape(sample_shape))) / self.rate
        return draw.clamp(min=jtensor.finfo(draw.dtype).tiny)

    def log_prob(self, value: Tensor | float) -> Tensor:
        value = jtensor.as_tensor(value, dtype=self.rate.dtype, device=self.rate.device)
        self._check_sample(value)
        shape = self.concentration
        return jtensor.xlogy(shape, self.rate) + jtensor.xlogy(shape - 1, value) - self.rate * value - shape.lgamma()

    def cdf(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return jtensor.igamma(self.concentration, self.rate * value)

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape - self.rate.log() + shape.lgamma() + (1 - shape) * shape.digamma()
