"""Building a window from its shape."""

from __future__ import annotations

import math
import operator
from typing import Any

import jax.numpy as jnp
from jax import lax

from jtensor._core.dispatch.apply import apply
from jtensor._core.kernels.jax_utils import divide
from jtensor._core.kernels.kernel import Array, Kernel, pointwise
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.creation.factories import arange
from jtensor._types import dtypes

# A shape takes the positions, the position at which a symmetric window ends, and its own parameters.


@pointwise("CosineSum")
def cosine_sum(position: Array, end: Array, *weights: Array) -> Array:
    angle = position * divide(lax.full_like(end, 2 * math.pi), end)
    return sum(((-1) ** k * weight * lax.cos(k * angle) for k, weight in enumerate(weights)), jnp.zeros_like(angle))


@pointwise("Triangle")
def triangle(position: Array, end: Array) -> Array:
    return 1 - lax.abs(divide(2 * position, end) - 1)


@pointwise("Arch")
def arch(position: Array, end: Array) -> Array:
    return lax.sin(math.pi * (position + 0.5) / (end + 1))


@pointwise("Bell")
def bell(position: Array, end: Array, std: Array) -> Array:
    return lax.exp(-0.5 * ((position - end / 2) / std) ** 2)


@pointwise("Peak")
def peak(position: Array, end: Array, tau: Array, center: Array | None) -> Array:
    return lax.exp(-lax.abs(position - (end / 2 if center is None else center)) / tau)


@pointwise("Bessel")
def bessel(position: Array, end: Array, beta: Array) -> Array:
    height = lax.abs(beta) * lax.sqrt(jnp.maximum(1 - (divide(2 * position, end) - 1) ** 2, 0))
    return divide(lax.bessel_i0e(height), lax.bessel_i0e(beta)) * lax.exp(height - lax.abs(beta))


def window(
    shape: Kernel,
    length: int,
    symmetric: bool,
    parameters: tuple[float | None, ...],
    dtype: dtypes.dtype | None,
    layout: Any,
    device: Any,
    requires_grad: bool,
) -> Tensor:
    """A periodic window is a symmetric one that is one longer, without its last sample."""
    length, dtype = operator.index(length), dtypes.as_dtype(dtype)
    if length < 0 or dtype not in dtypes.FLOATS:
        raise RuntimeError(f"a window needs a non-negative length and a floating point dtype, got {length} and {dtype}")
    positions = arange(length, dtype=dtypes.widened(dtype), layout=layout, device=device)
    if length == 1 and shape is not peak:
        values = positions + 1
    else:
        values = apply(shape, positions, length - 1 if symmetric or length == 1 else length, *parameters)
    return values.to(dtype).requires_grad_(requires_grad)
