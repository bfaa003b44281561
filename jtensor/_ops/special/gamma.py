"""The gamma function's family."""

from __future__ import annotations

import functools
import math
import operator

import jax
from jax import lax

from jtensor._core.api.op import op
from jtensor._core.dispatch.apply import apply
from jtensor._core.dispatch.arguments import Number, as_operand
from jtensor._core.kernels.bound_kernel import check_allocation
from jtensor._core.kernels.jax_utils import convert, only_where, with_jvps
from jtensor._core.kernels.kernel import Array, Function, Kernel, elementwise
from jtensor._core.kernels.result_layouts import contiguous
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.special.erf import on_reals
from jtensor._types import dtypes

__all__ = ["digamma", "igamma", "igammac", "lgamma", "mvlgamma", "polygamma", "polygamma_method"]


def _refuse_derivative(*_: Array) -> Array:
    raise NotImplementedError("the derivative of zeta in its first argument is not implemented")


@with_jvps(_refuse_derivative, lambda t, result, s, q: t * (-s * _hurwitz_zeta(s + 1, q)))
def _hurwitz_zeta(s: Array, q: Array) -> Array:
    at_pole = (s == 1) | ((s > 1) & (q <= 0) & (q == lax.floor(q)))
    undefined = (s < 1) | ((q < 0) & (s != lax.floor(s)))
    # XLA's sum is wrong for a negative q, so the terms below zero are summed as their mirror images.
    start = lax.select(q < 0, q - lax.floor(q), q)
    mirrored = (1 - 2 * lax.rem(s, lax.full_like(s, 2))) * (lax.zeta(s, 1 - start) - lax.zeta(s, 1 - q))
    total = lax.select(undefined, lax.full_like(q, math.nan), lax.zeta(s, start) + only_where(q < 0, mirrored))
    return lax.select(at_pole, lax.full_like(q, math.inf), total)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _polygamma(x: Array, n: int) -> Array:
    if n == 0:
        return lax.select(x == 0, -1 / x, lax.digamma(x))
    order = lax.full_like(x, n + 1)
    if n == 1:
        reflected = x < 0.5
        tail = _hurwitz_zeta(order, lax.select(reflected, 1 - x, x))
        return lax.select(reflected, (math.pi / lax.sin(math.pi * x)) ** 2 - tail, tail)
    return (-1) ** (n + 1) * lax.exp(lax.lgamma(order)) * _hurwitz_zeta(order, x)


_polygamma.defjvp(lambda n, operands, tangents: (_polygamma(*operands, n), tangents[0] * _polygamma(*operands, n + 1)))


@with_jvps(lambda t, result, x: t * _polygamma(x, 0))
def _log_gamma(x: Array) -> Array:
    return lax.select(x == -math.inf, -x, lax.lgamma(x))


_LGAMMA, _DIGAMMA = on_reals(_log_gamma, "Lgamma"), on_reals(lambda x: _polygamma(x, 0), "Digamma")
_POLYGAMMA, _ZETA = on_reals(lambda x, *, n: _polygamma(x, n), "Polygamma"), on_reals(_hurwitz_zeta, "SpecialZeta")


@op
def lgamma(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the logarithm of the gamma function's magnitude."""
    return apply(_LGAMMA, input)


@op
def digamma(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the derivative of `lgamma`."""
    return apply(_DIGAMMA, input)


@op
def zeta(input: Tensor | Number, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """Return Hurwitz's zeta function: the sum of `(k + other) ** -input` over k from 0."""
    return apply(_ZETA, input, other)


@op
def polygamma(n: int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the `n`-th derivative of `digamma`."""
    if operator.index(n) < 0:
        raise RuntimeError("polygamma(n, x) does not support negative n.")
    return apply(_POLYGAMMA, input, n=operator.index(n))


def polygamma_method(input: Tensor, n: int) -> Tensor:
    """Return the `n`-th derivative of `digamma`."""
    return polygamma(n, input)


def _multivariate(x: Array, *, p: int) -> Array:
    return sum((_log_gamma(x - k / 2) for k in range(1, p)), _log_gamma(x)) + p * (p - 1) * math.log(math.pi) / 4


_MVLGAMMA = on_reals(_multivariate, "Mvlgamma", layout=contiguous)


@op
def mvlgamma(input: Tensor, p: int, *, out: Tensor | None = None) -> Tensor:
    """Return the logarithm of the multivariate gamma function in `p` dimensions."""
    if p < 1 or input._spec.dtype is dtypes.bool_:
        raise RuntimeError("mvlgamma needs numbers as input, and p greater than or equal to 1")
    check_allocation(input._spec.with_layout((operator.index(p),), (1,)))  # the kernel loops over `p` terms
    return apply(_MVLGAMMA, input, p=operator.index(p))


def _incomplete(function: Function, name: str, at_zero: int) -> Kernel:
    def regularized(a: Array, x: Array) -> Array:
        undefined = ~((a >= 0) & (x >= 0)) | ((a == x) & ((a == 0) | (a == math.inf)))
        none, whole = (x == 0) | (a == math.inf), (a == 0) | (x == math.inf)
        limit = convert(none if at_zero else whole, x.dtype)
        return lax.select(undefined, lax.full_like(x, math.nan), lax.select(none | whole, limit, function(a, x)))

    return elementwise(regularized, name, accepts=dtypes.FLOATS)


_IGAMMA, _IGAMMAC = _incomplete(lax.igamma, "Igamma", 0), _incomplete(lax.igammac, "Igammac", 1)


@op
def igamma(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the regularised lower incomplete gamma function of shape `input` at `other`."""
    return apply(_IGAMMA, as_operand(input), as_operand(other))


@op
def igammac(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return `1 - igamma(input, other)`, accurately in the tail."""
    return apply(_IGAMMAC, as_operand(input), as_operand(other))
