"""The Laplace distribution."""

from __future__ import annotations

import jtensor
from jtensor import Tensor
from jtensor.distributions._shared import LocationScale
from jtensor.distributions.distribution import Shape

__all__ = ["Laplace"]


class Laplace(LocationScale):
    """A distribution whose density falls exponentially on both sides of `loc`."""

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def _quantile(self, centered: Tensor) -> Tensor:
        """Map the interval from -1 to 1 onto the distribution."""
        return self.loc - self.scale * centered.sign() * (-centered.abs()).log1p()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        lowest = jtensor.finfo(self.loc.dtype).eps - 1
        return self._quantile(self.loc.new_empty(self._extended_shape(sample_shape)).uniform_(lowest, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardize(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        z = self._standardize(value)
        return 0.5 - 0.5 * z.sign() * (-z.abs()).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self._quantile(2 * value - 1)

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()
