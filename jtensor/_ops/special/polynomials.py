"""Orthogonal polynomials, each by its three-term recurrence."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax

from jtensor._core.api.op import op
from jtensor._core.dispatch.apply import apply
from jtensor._core.dispatch.arguments import Number
from jtensor._core.kernels.jax_utils import convert, divide
from jtensor._core.kernels.kernel import Array, Function
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.special.erf import on_reals


def _family(name: str, first: Function, following: Function, shifted: bool = False) -> Callable[..., Tensor]:
    """`first(x)` has degree 1, and `following(x, k, p, q)` gives degree k + 1 from the two before."""

    def evaluate(x: Array, n: Array) -> Array:
        x, degree = 2 * x - 1 if shifted else x, jnp.where(lax.is_finite(n), jnp.trunc(n), -1)

        def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            k, before, latest = state
            return k + 1, latest, lax.select(k < degree, following(x, k, before, latest), latest)

        def unfinished(state: tuple[Array, Array, Array]) -> Array:
            return jnp.any((state[0] < degree) & (state[2] == state[2]))

        latest = lax.while_loop(unfinished, step, (jnp.ones((), x.dtype), jnp.ones_like(x), first(x)))[2]
        return jnp.where(degree > 0, latest, convert(degree == 0, x.dtype))

    evaluator = on_reals(evaluate, name, differentiable=False)

    def polynomial(x: Tensor | Number, n: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
        return apply(evaluator, x, n)

    polynomial.__name__ = polynomial.__qualname__ = name
    polynomial.__doc__ = f"Return the {name.replace('_', ' ')} of degree `n` at `x`, or zero for a negative degree."
    return op(polynomial)


_CHEBYSHEV_FIRSTS = {"t": lambda x: x, "u": lambda x: 2 * x, "v": lambda x: 2 * x - 1, "w": lambda x: 2 * x + 1}


def _chebyshev(kind: str, shifted: bool = False) -> Callable[..., Tensor]:
    name = f"{'shifted_' * shifted}chebyshev_polynomial_{kind}"
    return _family(name, _CHEBYSHEV_FIRSTS[kind], lambda x, k, p, q: 2 * x * q - p, shifted)


chebyshev_polynomial_t, shifted_chebyshev_polynomial_t = _chebyshev("t"), _chebyshev("t", shifted=True)
chebyshev_polynomial_u, shifted_chebyshev_polynomial_u = _chebyshev("u"), _chebyshev("u", shifted=True)
chebyshev_polynomial_v, shifted_chebyshev_polynomial_v = _chebyshev("v"), _chebyshev("v", shifted=True)
chebyshev_polynomial_w, shifted_chebyshev_polynomial_w = _chebyshev("w"), _chebyshev("w", shifted=True)
hermite_polynomial_h = _family("hermite_polynomial_h", lambda x: 2 * x, lambda x, k, p, q: 2 * x * q - 2 * k * p)
hermite_polynomial_he = _family("hermite_polynomial_he", lambda x: x, lambda x, k, p, q: x * q - k * p)
laguerre_polynomial_l = _family(
    "laguerre_polynomial_l", lambda x: 1 - x, lambda x, k, p, q: divide((2 * k + (1 - x)) * q - k * p, k + 1)
)
legendre_polynomial_p = _family(
    "legendre_polynomial_p", lambda x: x, lambda x, k, p, q: divide((2 * k + 1) * x * q - k * p, k + 1)
)
