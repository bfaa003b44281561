"""The LKJ distribution (Lewandowski, Kurowicka and Joe, 2009)."""

from __future__ import annotations

import math

import jtensor
from jtensor import Tensor
from jtensor.distributions import constraints
from jtensor.distributions.beta import Beta
from jtensor.distributions.distribution import Distribution, Shape
from jtensor.distributions.utils import (
    _standard_normal,
    broadcast_all,
)

__all__ = ["LKJCholesky"]


class LKJCholesky(Distribution):
    """The Cholesky factor of a correlation matrix whose density goes by its determinant to `concentration - 1`."""

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky

    def __init__(self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"Expected dim to be an integer greater than or equal to 2. Found dim={dim}.")
        self.dim, (self.concentration,) = dim, broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def _counting(self, start: int, end: int) -> Tensor:
        return jtensor.arange(start, end, dtype=self.concentration.dtype, device=self.concentration.device)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        # The onion method: left of the diagonal, a row has a uniform direction, and a Beta draw for its squared length.
        before, concentration = self._counting(-1, self.dim - 1).clamp(min=0), self.concentration.detach().unsqueeze(-1)
        squares = Beta(before + 0.5, concentration + (self.dim - 2 - before) / 2).sample(sample_shape)
        noise = _standard_normal(self._extended_shape(sample_shape), squares.dtype, squares.device).tril(-1)
        lower = (squares.sqrt().unsqueeze(-1) * noise / noise.norm(dim=-1, keepdim=True)).tril(-1)
        return lower + (1 - lower.square().sum(-1)).clamp(min=jtensor.finfo(lower.dtype).tiny).sqrt().diag_embed()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        rows, concentration = self._counting(1, self.dim), self.concentration.unsqueeze(-1)
        shape = concentration + (self.dim - 1 - rows) / 2
        log_volumes = rows / 2 * math.log(math.pi) + shape.lgamma() - (shape + rows / 2).lgamma()
        return (2 * (shape - 1) * value.diagonal(0, -2, -1)[..., 1:].log() - log_volumes).sum(-1)
