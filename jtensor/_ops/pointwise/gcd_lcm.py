"""Common divisors and multiples."""

from __future__ import annotations

import jax.numpy as jnp

from jtensor._core.api.op import op
from jtensor._core.dispatch.apply import apply
from jtensor._core.dispatch.arguments import as_operand
from jtensor._core.kernels.kernel import elementwise
from jtensor._core.tensor_impl import Tensor
from jtensor._types import dtypes

__all__ = ["gcd", "lcm"]

_GCD = elementwise(jnp.gcd, "Gcd", accepts=dtypes.INTEGERS)
_LCM = elementwise(lambda x, y: jnp.abs(jnp.lcm(x, y)), "Lcm", accepts=dtypes.INTEGERS)


@op
def gcd(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the greatest common divisor of each pair of elements."""
    return apply(_GCD, as_operand(input), as_operand(other))


@op
def lcm(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the least common multiple of each pair of elements."""
    return apply(_LCM, as_operand(input), as_operand(other))
