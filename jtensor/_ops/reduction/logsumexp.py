"""The logarithm of a sum of exponentials."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from jtensor._core.api.op import op
from jtensor._core.kernels.jax_utils import convert, only_where
from jtensor._core.kernels.kernel import TO_FLOAT, Array, kernel
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.reduction.min_max import with_kept_axes
from jtensor._ops.reduction.sum_mean import reduce
from jtensor._types.layout import Shape

__all__ = ["logsumexp"]


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _log_sum_exp(x: Array, axes: Shape) -> Array:
    # A NaN that the maximum drops still reaches the sum.
    peak = jnp.max(x.real, axes, initial=-math.inf)
    peak = convert(only_where(lax.is_finite(peak), peak), x.dtype)
    return lax.log(jnp.sum(lax.exp(x - with_kept_axes(peak, axes)), axes)) + peak


@_log_sum_exp.defjvp
def _(axes: Shape, operands: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    result = _log_sum_exp(operands[0], axes)
    return result, jnp.sum(tangents[0] * lax.exp(operands[0] - with_kept_axes(result, axes)), axes)


@kernel("Logsumexp", TO_FLOAT, autocast="gpu_float32")
def _logsumexp(x: Array, *, axes: Shape, keepdim: bool) -> Array:
    return with_kept_axes(_log_sum_exp(x, axes), axes, keepdim)


@op
def logsumexp(input: Tensor, dim: int | Sequence[int], keepdim: bool = False, *, out: Tensor | None = None) -> Tensor:
    """Return `log(sum(exp(input)))` over `dim`, without overflow."""
    return reduce(_logsumexp, input, dim, keepdim)
