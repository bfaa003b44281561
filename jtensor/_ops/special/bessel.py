"""Bessel functions and Airy's: power series near zero, and a Gauss-Laguerre sum for K further out."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jtensor._core.api.op import op
from jtensor._core.dispatch.apply import apply
from jtensor._core.kernels.jax_utils import only_where, with_jvps
from jtensor._core.kernels.kernel import Array, Function, Kernel
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.pointwise.rounding import magnitude
from jtensor._ops.pointwise.trigonometry import sine_ratio
from jtensor._ops.special.erf import on_reals

__all__ = ["i0"]

_SERIES_BELOW = 1.5
_TERMS = range(14)  # of each series
_NODES = 48  # enough for double precision from where the series end


@with_jvps(lambda t, result, x: t * _first_i(x))
def _zeroth_i(x: Array) -> Array:
    return _unscaled(lax.bessel_i0e(x), x)


def _first_i_jvp(tangent: Array, result: Array, x: Array) -> Array:
    ratio = lax.select(x == 0, lax.full_like(x, 0.5), result / jnp.where(x == 0, 1, x))
    return tangent * (_zeroth_i(x) - ratio)


@with_jvps(_first_i_jvp)
def _first_i(x: Array) -> Array:
    return _unscaled(lax.bessel_i1e(x), x)


def _unscaled(scaled: Array, x: Array) -> Array:
    return scaled * lax.exp(magnitude(x))


_I0, _I1 = on_reals(_zeroth_i, "I0"), on_reals(_first_i, "SpecialI1")
_I0E, _I1E = on_reals(lax.bessel_i0e, "SpecialI0E"), on_reals(lax.bessel_i1e, "SpecialI1E")


@op
def i0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the modified Bessel function of the first kind and order 0."""
    return apply(_I0, input)


@op
def i1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the modified Bessel function of the first kind and order 1."""
    return apply(_I1, input)


@op
def i0e(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return `exp(-abs(input)) * i0(input)`."""
    return apply(_I0E, input)


@op
def i1e(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return `exp(-abs(input)) * i1(input)`."""
    return apply(_I1E, input)


@functools.cache
def _laguerre_rule(power: float) -> tuple[np.ndarray, np.ndarray]:
    from scipy.special import roots_genlaguerre  # slow to import

    nodes, weights = roots_genlaguerre(_NODES, power)
    return nodes, weights / weights.sum()


def _scaled_k(order: float, z: Array) -> Array:
    """Return `exp(z) * K(z)` for a real or imaginary `z` that is not small, from its integral against exp(-t)."""
    nodes, weights = (each.astype(z.real.dtype) for each in _laguerre_rule(order - 0.5))
    terms = weights * lax.exp((order - 0.5) * lax.log(1 + nodes / (2 * z[..., None])))
    return terms.sum(-1) * lax.sqrt(math.pi / (2 * z))


def _outgoing_wave(order: float, x: Array) -> Array:
    """Return J + iY, Hankel's function, for an `x` that is not small."""
    scaled = _scaled_k(order, lax.complex(jnp.zeros_like(x), -x)) * complex(2 / math.pi * (-1j) ** (order + 1))
    return scaled * lax.complex(lax.cos(x), lax.sin(x))


def _polynomial(coefficients: Sequence[float], x: Array) -> Array:
    return functools.reduce(lambda total, each: total * x + each, coefficients[::-1], jnp.zeros_like(x))


def _near_zero(order: int, x: Array, sign: int) -> tuple[Array, Array]:
    """Return the regular and the logarithmic solution: of Bessel's equation for sign -1, of the modified one for 1."""
    if order == 1:
        regular, singular = jax.jvp(lambda at: _near_zero(0, at, sign), (x,), (jnp.ones_like(x),))[1]
        return -regular, lax.select(x == 0, lax.full_like(x, -math.inf), lax.select(x < 0, x * math.nan, -singular))
    q = sign * x * x / 4
    regular = _polynomial([1 / math.factorial(k) ** 2 for k in _TERMS], q)
    harmonic = _polynomial([sum(1 / j for j in range(1, k + 1)) / math.factorial(k) ** 2 for k in _TERMS], q)
    return regular, (lax.log(x / 2) + float(np.euler_gamma)) * regular - harmonic


def _first_kind(x: Array, *, order: int) -> Array:
    size = lax.abs(x)
    far = _outgoing_wave(order, size).real * lax.sign(x) ** order
    return lax.select(size < _SERIES_BELOW, _near_zero(order, x, -1)[0], far)


def _second_kind(x: Array, *, order: int) -> Array:
    return lax.select(x < _SERIES_BELOW, _near_zero(order, x, -1)[1] * (2 / math.pi), _outgoing_wave(order, x).imag)


def _decaying(x: Array, *, order: int, scaled: bool) -> Array:
    near, far = -_near_zero(order, x, 1)[1], _scaled_k(order, x)
    return lax.select(x < _SERIES_BELOW, *((near * lax.exp(x), far) if scaled else (near, far * lax.exp(-x))))


def _airy(x: Array) -> Array:
    def series(first_power: int) -> Array:
        divisors = [(3 * k + first_power) * (3 * k + first_power - 1) if k else 1 for k in _TERMS]
        return _polynomial([1 / each for each in itertools.accumulate(divisors, operator.mul)], x**3)

    near = series(0) / (3 ** (2 / 3) * math.gamma(2 / 3)) - x * series(1) / (3 ** (1 / 3) * math.gamma(1 / 3))
    size = lax.abs(x)
    phase, root = 2 / 3 * size * lax.sqrt(size), lax.sqrt(size / 3)
    right = root / math.pi * _scaled_k(1 / 3, phase) * lax.exp(-phase)
    left = root * (_outgoing_wave(1 / 3, phase) * complex(math.sqrt(3) / 2, 0.5)).real
    return lax.select(size < 2, near, lax.select(x > 0, right, left))


def _without_gradient(function: Function, name: str, **options: Any) -> Kernel:
    return on_reals(functools.partial(function, **options), name, differentiable=False)


_J0, _J1 = (_without_gradient(_first_kind, f"bessel_j{order}", order=order) for order in range(2))
_Y0, _Y1 = (_without_gradient(_second_kind, f"bessel_y{order}", order=order) for order in range(2))
_K0, _K1, _SCALED_K0, _SCALED_K1 = (
    _without_gradient(_decaying, f"modified_bessel_k{order}", order=order, scaled=scaled)
    for scaled in (False, True)
    for order in range(2)
)
_SPHERICAL_J0 = _without_gradient(lambda x: only_where(lax.abs(x) != math.inf, sine_ratio(x)), "spherical_bessel_j0")
_AIRY = _without_gradient(_airy, "airy_ai")


@op
def bessel_j0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the Bessel function of the first kind and order 0."""
    return apply(_J0, input)


@op
def bessel_j1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the Bessel function of the first kind and order 1."""
    return apply(_J1, input)


@op
def bessel_y0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the Bessel function of the second kind and order 0."""
    return apply(_Y0, input)


@op
def bessel_y1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the Bessel function of the second kind and order 1."""
    return apply(_Y1, input)


@op
def modified_bessel_k0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the modified Bessel function of the second kind and order 0."""
    return apply(_K0, input)


@op
def modified_bessel_k1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the modified Bessel function of the second kind and order 1."""
    return apply(_K1, input)


@op
def scaled_modified_bessel_k0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return `exp(input) * modified_bessel_k0(input)`."""
    return apply(_SCALED_K0, input)


@op
def scaled_modified_bessel_k1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return `exp(input) * modified_bessel_k1(input)`."""
    return apply(_SCALED_K1, input)


@op
def spherical_bessel_j0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return `sin(input) / input`, which is one at zero."""
    return apply(_SPHERICAL_J0, input)


@op
def airy_ai(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return Airy's function Ai."""
    return apply(_AIRY, input)
