"""The multivariate normal distribution whose covariance is a diagonal plus a low-rank part."""

from __future__ import annotations

import math

import jtensor
from jtensor import Tensor
from jtensor.distributions import constraints
from jtensor.distributions.distribution import Distribution, Shape
from jtensor.distributions.utils import (
    _standard_normal,
    lazy_property,
)

__all__ = ["LowRankMultivariateNormal"]


class LowRankMultivariateNormal(Distribution):
    """A Gaussian with the covariance `cov_factor @ cov_factor.T + diag(cov_diag)`, which it need not build."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        if loc.dim() < 1:
            raise ValueError("loc must be at least one-dimensional.")
        if cov_factor.shape[-2:-1] != loc.shape[-1:] or cov_diag.shape[-1:] != loc.shape[-1:]:
            raise ValueError(f"cov_factor must hold matrices of {loc.shape[-1]} rows, and cov_diag vectors as long")
        try:
            shape = jtensor.broadcast_shapes(loc.shape, cov_factor.shape[:-1], cov_diag.shape)
        except RuntimeError as error:
            raise ValueError(f"Incompatible batch shapes of loc, cov_factor and cov_diag: {error}") from error
        self.loc, self.cov_factor, self.cov_diag = (
            loc.expand(shape),
            cov_factor.expand(*shape, -1),
            cov_diag.expand(shape),
        )
        super().__init__(shape[:-1], shape[-1:], validate_args)
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = cov_factor, cov_diag
        # By Woodbury's identity the precision is `diag(1 / cov_diag) - correction.T @ correction`.
        scaled = cov_factor.mT / cov_diag.unsqueeze(-2)
        self._capacitance_tril = jtensor.linalg.cholesky(
            scaled @ cov_factor + cov_factor.new_ones(scaled.shape[-2]).diag()
        )
        self._correction = jtensor.linalg.solve_triangular(self._capacitance_tril, scaled, upper=False)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        return self.cov_factor.square().sum(-1) + self.cov_diag

    def _for_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand((*self._batch_shape, -1, -1))

    def _covariance(self) -> Tensor:
        factor = self._unbroadcasted_cov_factor
        return factor @ factor.mT + self._unbroadcasted_cov_diag.diag_embed()

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._for_batch(self._covariance())

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._for_batch(jtensor.linalg.cholesky(self._covariance()))

    @lazy_property
    def precision_matrix(self) -> Tensor:
        return self._for_batch((1 / self._unbroadcasted_cov_diag).diag_embed() - self._correction.mT @ self._correction)

    def _log_volume(self) -> Tensor:
        """Return half the log-determinant of the covariance."""
        return self._capacitance_tril.diagonal(0, -2, -1).log().sum(-1) + self._unbroadcasted_cov_diag.log().sum(-1) / 2

    def _squared_lengths(self, columns: Tensor) -> Tensor:
        """Return the sum of the squared Mahalanobis lengths of a matrix's columns."""
        plain = (columns.square().sum(-1) / self._unbroadcasted_cov_diag).sum(-1)
        return plain - (self._correction @ columns).square().sum((-2, -1))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape, factor = self._extended_shape(sample_shape), self._unbroadcasted_cov_factor
        shared = _standard_normal((*shape[:-1], factor.shape[-1]), self.loc.dtype, self.loc.device)
        own = _standard_normal(shape, self.loc.dtype, self.loc.device)
        return self.loc + (shared.unsqueeze(-2) @ factor.mT).squeeze(-2) + self._unbroadcasted_cov_diag.sqrt() * own

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        distance = self._squared_lengths((value - self.loc).unsqueeze(-1))
        return -0.5 * (distance + self._event_shape[0] * math.log(2 * math.pi)) - self._log_volume()

    def entropy(self) -> Tensor:
        return (0.5 * self._event_shape[0] * (1 + math.log(2 * math.pi)) + self._log_volume()).expand(self._batch_shape)
