"""The F distribution."""

from __future__ import annotations

import math

import jtensor
from jtensor import Tensor
from jtensor.distributions import constraints
from jtensor.distributions.distribution import Distribution, Shape
from jtensor.distributions.gamma import Gamma
from jtensor.distributions.utils import (
    _log_beta,
    broadcast_all,
)

__all__ = ["FisherSnedecor"]


class FisherSnedecor(Distribution):
    """The ratio of two chi-squared draws, each divided by its degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support = constraints.positive
    has_rsample = True

    def __init__(self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None) -> None:
        self.df1, self.df2 = broadcast_all(df1, df2)
        super().__init__(self.df1.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.df2 / (self.df2 - 2).where(self.df2 > 2, math.nan)

    @property
    def mode(self) -> Tensor:
        return ((self.df1 - 2) / self.df1 * self.df2 / (self.df2 + 2)).where(self.df1 > 2, math.nan)

    @property
    def variance(self) -> Tensor:
        excess = (self.df2 - 4).where(self.df2 > 4, math.nan)
        return 2 * self.mean.square() * (self.df1 + self.df2 - 2) / (self.df1 * excess)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        above, below = (Gamma(df / 2, df, validate_args=False).rsample(sample_shape) for df in (self.df1, self.df2))
        return (above / below).clamp(min=jtensor.finfo(above.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        first, second, ratio = self.df1 / 2, self.df2 / 2, self.df1 / self.df2
        log_density = first * ratio.log() + (first - 1) * value.log() - (first + second) * (ratio * value).log1p()
        return log_density - _log_beta(jtensor.stack([first, second], -1))
