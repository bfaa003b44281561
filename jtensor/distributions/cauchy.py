"""The Cauchy distribution."""

from __future__ import annotations

import math

import jtensor
from jtensor import Tensor
from jtensor.distributions._shared import LocationScale
from jtensor.distributions.distribution import Shape

__all__ = ["Cauchy"]


class Cauchy(LocationScale):
    """A bell-shaped distribution around `loc` whose tails are too heavy for it to have a mean."""

    @property
    def mean(self) -> Tensor:
        return jtensor.full_like(self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        return jtensor.full_like(self.loc, math.inf)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.loc + self.loc.new_empty(self._extended_shape(sample_shape)).cauchy_() * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardize(value).square().log1p() - self.scale.log() - math.log(math.pi)

    def cdf(self, value: Tensor) -> Tensor:
        return self._standardize(value).atan() / math.pi + 0.5

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * (math.pi * (value - 0.5)).tan()

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(4 * math.pi)
