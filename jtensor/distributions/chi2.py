"""The chi-squared distribution."""

from __future__ import annotations

from typing import Self

from jtensor import Tensor
from jtensor.distributions import constraints
from jtensor.distributions.distribution import Shape
from jtensor.distributions.gamma import Gamma

__all__ = ["Chi2"]


class Chi2(Gamma):
    """The distribution of a sum of `df` squared standard normal draws."""

    arg_constraints = {"df": constraints.positive}

    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(0.5 * df, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        """The degrees of freedom."""
        return 2 * self.concentration

    def expand(self, batch_shape: Shape, _instance: Self | None = None) -> Self:
        expanded = super().expand(batch_shape, _instance)
        expanded.concentration, expanded.rate = self.concentration.expand(batch_shape), self.rate.expand(batch_shape)
        return expanded
