"""The logistic-normal distribution."""

from __future__ import annotations

from typing import Any

from jtensor import Tensor
from jtensor.distributions import constraints
from jtensor.distributions.normal import Normal
from jtensor.distributions.transformed_distribution import TransformedDistribution
from jtensor.distributions.transforms import (
    StickBreakingTransform,
)

__all__ = ["LogisticNormal"]


class LogisticNormal(TransformedDistribution):
    """A probability vector that is made from a normal vector, one element shorter, by stick-breaking."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.simplex
    has_rsample = True
    base_dist: Any

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale, validate_args)
        super().__init__(base if base.batch_shape else base.expand([1]), StickBreakingTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        return self.base_dist.base_dist.loc

    @property
    def scale(self) -> Tensor:
        return self.base_dist.base_dist.scale
