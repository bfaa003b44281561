"""The Gumbel distribution."""

from __future__ import annotations

import math

import jtensor
from jtensor import Tensor
from jtensor.distributions._shared import LocationScale
from jtensor.distributions.distribution import Shape
from jtensor.distributions.utils import (
    euler_constant,
)

__all__ = ["Gumbel"]


class Gumbel(LocationScale):
    """The limiting distribution of the largest of many light-tailed draws."""

    @property
    def mean(self) -> Tensor:
        return self.loc + euler_constant * self.scale

    @property
    def variance(self) -> Tensor:
        return (math.pi**2 / 6) * self.scale.square()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        limits = jtensor.finfo(self.loc.dtype)
        uniform = jtensor.rand(self._extended_shape(sample_shape), dtype=self.loc.dtype, device=self.loc.device)
        return self.icdf(limits.tiny + uniform * (1 - limits.eps))

    def log_prob(self, value: Tensor) -> Tensor:
        z = self._standardize(value)
        return -z - (-z).exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return (-(-self._standardize(value)).exp()).exp()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-value.log()).log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + euler_constant)
