"""The Wishart distribution."""

from __future__ import annotations

import math
import warnings

import jtensor
from jtensor import Tensor
from jtensor.distributions import constraints
from jtensor.distributions.chi2 import Chi2
from jtensor.distributions.distribution import Shape
from jtensor.distributions.exp_family import ExponentialFamily
from jtensor.distributions.multivariate_normal import _given_matrix, _invert_lower, _scale_tril_of
from jtensor.distributions.utils import (
    _standard_normal,
    lazy_property,
)

__all__ = ["Wishart"]


class Wishart(ExponentialFamily):
    """The sum of the outer products of `df` normal vectors, given their covariance, precision or Cholesky factor."""

    support = constraints.positive_definite
    has_rsample = True
    _mean_carrier_measure = 0

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        form, matrix = _given_matrix(covariance_matrix, precision_matrix, scale_tril)
        size, df = matrix.shape[-1], df if isinstance(df, Tensor) else matrix.new_tensor(df)
        if (df <= size - 1).any():
            raise ValueError(f"Value of df={df} expected to be greater than ndim - 1 = {size - 1}.")
        if (df < size).any():
            warnings.warn("Low df values detected. Singular samples are likely for ndim - 1 < df < ndim.", stacklevel=2)
        batch_shape = jtensor.broadcast_shapes(matrix.shape[:-2], df.shape)
        self.df = df.expand(batch_shape)
        setattr(self, form, matrix.expand((*batch_shape, -1, -1)))
        super().__init__(batch_shape, (size, size), validate_args)
        self._unbroadcasted_scale_tril = _scale_tril_of(form, matrix)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        return {
            "covariance_matrix": constraints.positive_definite,
            "precision_matrix": constraints.positive_definite,
            "scale_tril": constraints.lower_cholesky,
            "df": constraints.greater_than(self._event_shape[-1] - 1),
        }

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._unbroadcasted_scale_tril.expand(self._extended_shape())

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self.scale_tril @ self.scale_tril.mT

    @lazy_property
    def precision_matrix(self) -> Tensor:
        inverse = _invert_lower(self._unbroadcasted_scale_tril)
        return (inverse.mT @ inverse).expand(self._extended_shape())

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = self.df - self._event_shape[-1] - 1.0
        return excess.where(excess > 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        diagonal = self.covariance_matrix.diagonal(0, -2, -1)
        return self.df[..., None, None] * (
            self.covariance_matrix.square() + diagonal[..., None] * diagonal[..., None, :]
        )

    def _falling_df(self) -> Tensor:
        """Return `df`, `df - 1` and so on, one for each row."""
        factor = self._unbroadcasted_scale_tril
        return self.df.unsqueeze(-1) - jtensor.arange(factor.shape[-1], dtype=factor.dtype, device=factor.device)

    def _draw(self, sample_shape: Shape) -> Tensor:
        """Bartlett's decomposition: a triangle of normal draws, with chi draws on its diagonal."""
        size, diagonal = self._event_shape[-1], Chi2(self._falling_df()).rsample(sample_shape).sqrt()
        triangle = diagonal.clamp(min=jtensor.finfo(diagonal.dtype).eps).diag_embed()
        rows, columns = jtensor.tril_indices(size, size, -1, device=diagonal.device)
        triangle[..., rows, columns] = _standard_normal(
            (*diagonal.shape[:-1], len(rows)), diagonal.dtype, diagonal.device
        )
        factor = self._unbroadcasted_scale_tril @ triangle
        return factor @ factor.mT

    def rsample(self, sample_shape: Shape = (), max_try_correction: int | None = None) -> Tensor:
        """A draw that rounding has made singular is made again, by default up to 10 times."""
        draw = self._draw(sample_shape)
        for _ in range(10 if max_try_correction is None else max_try_correction):
            sound = self.support.check(draw)
            if sound.all():
                break
            warnings.warn("Singular sample detected.", stacklevel=2)
            draw = draw.where(sound[..., None, None], self._draw(sample_shape))
        return draw

    def _log_determinant(self) -> Tensor:
        """Return the log-determinant of twice the covariance."""
        return (2 * self._unbroadcasted_scale_tril.diagonal(0, -2, -1).square()).log().sum(-1)

    def _log_mass(self) -> Tensor:
        half = self._falling_df()[..., 0] / 2
        return half * self._log_determinant() + half.mvlgamma(self._event_shape[-1])

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        power, trace = (self.df - self._event_shape[-1] - 1) / 2, (self.precision_matrix * value).sum((-2, -1))
        return power * jtensor.linalg.slogdet(value).logabsdet - trace / 2 - self._log_mass()

    def entropy(self) -> Tensor:
        size = self._event_shape[-1]
        mean_log_determinant = (self._falling_df() / 2).digamma().sum(-1) + self._log_determinant()
        return self._log_mass() - (self.df - size - 1) / 2 * mean_log_determinant + self.df * size / 2

    @property
    def _natural_params(self) -> tuple[Tensor, Tensor]:
        return -self.precision_matrix / 2, (self.df - self._event_shape[-1] - 1) / 2

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        matrix, power = natural_params
        half = power + (self._event_shape[-1] + 1) / 2
        return half.mvlgamma(self._event_shape[-1]) - half * jtensor.linalg.slogdet(-matrix).logabsdet
