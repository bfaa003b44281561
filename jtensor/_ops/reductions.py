"""Sums, products, means and truth along dimensions."""

from __future__ import annotations

import builtins
import math

import jax.numpy as jnp
from jax import lax

from jtensor._core.apply import apply
from jtensor._core.arguments import Dims, reduced_axes
from jtensor._core.base import Tensor
from jtensor._core.declare import op
from jtensor._core.kernel import NOTHING, Array, Kernel, convert, divide, kernel
from jtensor._types import dtypes
from jtensor._types.layout import Shape

__all__ = ["all", "any", "mean", "prod", "sum"]


def reduce(reducer: Kernel, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    """Apply a kernel that takes `axes` and `keepdim`."""
    return apply(reducer, input, axes=reduced_axes(dim, len(input._spec.shape)), keepdim=keepdim)


def accumulated(input: Tensor, dtype: dtypes.dtype | None) -> Tensor:
    """Cast to the dtype that a sum or product is taken in: `dtype`, or int64 for integers and booleans."""
    if dtype is None:
        return input if input._spec.dtype in dtypes.INEXACT else input.to(dtypes.int64)
    return input.to(dtypes.as_dtype(dtype))


def _total(x: Array, *, axes: Shape, keepdim: bool) -> Array:
    return jnp.sum(x, axes, x.dtype, keepdims=keepdim)


def _average(x: Array, *, axes: Shape, keepdim: bool) -> Array:
    total = _total(x, axes=axes, keepdim=keepdim)
    return divide(total, lax.full_like(total, math.prod(x.shape[axis] for axis in axes)))


_SUM_ALL, _SUM = (Kernel(_total, f"SumBackward{index}", saves=NOTHING) for index in range(2))
_MEAN_ALL, _MEAN = (Kernel(_average, f"MeanBackward{index}", saves=NOTHING) for index in range(2))


@op
def sum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Return the sum over `dim`, or over everything."""
    return reduce(_SUM_ALL if dim is None else _SUM, accumulated(input, dtype), dim, keepdim)


@op
def mean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Return the mean over `dim`, or over everything."""
    wanted = dtypes.as_dtype(dtype, input._spec.dtype)
    if wanted not in dtypes.INEXACT:
        raise RuntimeError(
            "mean(): could not infer output dtype. Input dtype must be either a floating point or complex dtype. "
            f"Got: {wanted._label}"
        )
    return reduce(_MEAN_ALL if dim is None else _MEAN, input if dtype is None else input.to(wanted), dim, keepdim)


def _product(x: Array, *, axes: Shape, keepdim: bool) -> Array:
    return jnp.prod(x, axes, x.dtype, keepdims=keepdim)


_PROD_ALL, _PROD = (Kernel(_product, f"ProdBackward{index}", autocast="float32") for index in range(2))


@op
def prod(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Return the product along `dim`, or of everything."""
    return reduce(_PROD_ALL if dim is None else _PROD, accumulated(input, dtype), dim, keepdim)


@kernel("All", widen=False, differentiable=False)
def _truth(x: Array, *, axes: Shape, keepdim: bool, every: bool) -> Array:
    result = (jnp.all if every else jnp.any)(convert(x, builtins.bool), axes, keepdims=keepdim)
    return result.astype(x.dtype) if x.dtype == jnp.uint8 else result


def _truth_over(input: Tensor, dim: Dims, keepdim: bool, every: bool) -> Tensor:
    # Unlike for other reductions, an empty list of dimensions means none.
    axes = () if isinstance(dim, (tuple, list)) and not dim else reduced_axes(dim, len(input._spec.shape))
    return apply(_truth, input, axes=axes, keepdim=keepdim, every=every)


@op
def all(input: Tensor, dim: Dims = None, keepdim: bool = False, *, out: Tensor | None = None) -> Tensor:
    """Return whether every element is nonzero."""
    return _truth_over(input, dim, keepdim, True)


@op
def any(input: Tensor, dim: Dims = None, keepdim: bool = False, *, out: Tensor | None = None) -> Tensor:
    """Return whether some element is nonzero."""
    return _truth_over(input, dim, keepdim, False)
