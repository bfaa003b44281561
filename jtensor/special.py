"""Special functions."""

from __future__ import annotations

from jtensor._core.api.exports import publish as _publish
from jtensor._core.tensor_impl import Tensor as _Tensor
from jtensor._ops.pointwise.exponentials import entr, exp2, expm1, log1p, logit, xlog1py, xlogy
from jtensor._ops.pointwise.exponentials import sigmoid as expit
from jtensor._ops.pointwise.rounding import round
from jtensor._ops.pointwise.trigonometry import sinc
from jtensor._ops.reduction.logsumexp import logsumexp
from jtensor._ops.special.bessel import (
    airy_ai,
    bessel_j0,
    bessel_j1,
    bessel_y0,
    bessel_y1,
    i0,
    i0e,
    i1,
    i1e,
    modified_bessel_k0,
    modified_bessel_k1,
    scaled_modified_bessel_k0,
    scaled_modified_bessel_k1,
    spherical_bessel_j0,
)
from jtensor._ops.special.erf import erf, erfc, erfcx, erfinv, log_ndtr, ndtr, ndtri
from jtensor._ops.special.gamma import digamma, polygamma, zeta
from jtensor._ops.special.gamma import igamma as gammainc
from jtensor._ops.special.gamma import igammac as gammaincc
from jtensor._ops.special.gamma import lgamma as gammaln
from jtensor._ops.special.gamma import mvlgamma as multigammaln
from jtensor._ops.special.polynomials import (
    chebyshev_polynomial_t,
    chebyshev_polynomial_u,
    chebyshev_polynomial_v,
    chebyshev_polynomial_w,
    hermite_polynomial_h,
    hermite_polynomial_he,
    laguerre_polynomial_l,
    legendre_polynomial_p,
    shifted_chebyshev_polynomial_t,
    shifted_chebyshev_polynomial_u,
    shifted_chebyshev_polynomial_v,
    shifted_chebyshev_polynomial_w,
)
from jtensor._types.dtypes import dtype as _dtype

__all__ = [
    "airy_ai", "bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "chebyshev_polynomial_t", "chebyshev_polynomial_u",
    "chebyshev_polynomial_v", "chebyshev_polynomial_w", "digamma", "entr", "erf", "erfc", "erfcx", "erfinv", "exp2",
    "expit", "expm1", "gammainc", "gammaincc", "gammaln", "hermite_polynomial_h", "hermite_polynomial_he", "i0", "i0e",
    "i1", "i1e", "laguerre_polynomial_l", "legendre_polynomial_p", "log1p", "log_ndtr", "log_softmax", "logit",
    "logsumexp", "modified_bessel_i0", "modified_bessel_i1", "modified_bessel_k0", "modified_bessel_k1", "multigammaln",
    "ndtr", "ndtri", "polygamma", "psi", "round", "scaled_modified_bessel_k0", "scaled_modified_bessel_k1",
    "shifted_chebyshev_polynomial_t", "shifted_chebyshev_polynomial_u", "shifted_chebyshev_polynomial_v",
    "shifted_chebyshev_polynomial_w", "sinc", "softmax", "spherical_bessel_j0", "xlog1py", "xlogy", "zeta",
]  # fmt: skip

psi, modified_bessel_i0, modified_bessel_i1 = digamma, i0, i1


def softmax(input: _Tensor, dim: int, dtype: _dtype | None = None) -> _Tensor:
    """Return the exponentials, scaled to add up to one along `dim`."""
    return input.softmax(dim, dtype=dtype)


def log_softmax(input: _Tensor, dim: int, *, dtype: _dtype | None = None) -> _Tensor:
    """Return the logarithm of `softmax`, without overflow."""
    return input.log_softmax(dim, dtype=dtype)


_publish(globals())
