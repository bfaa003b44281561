"""Norms of matrices, condition numbers, and the functions that choose between vector and matrix norms."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jtensor._core.api.op import op
from jtensor._core.dispatch.arguments import Dims, wrap_dims
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.linalg.matrices import require_factorable, require_matrices
from jtensor._ops.linalg.solving import inv_ex
from jtensor._ops.linalg.svd import svdvals
from jtensor._ops.linalg.vector_norms import in_norm_dtype, vector_norm
from jtensor._types import dtypes

__all__ = ["frobenius_norm", "norm", "norm_method", "nuclear_norm"]

Order = float | str | None


@op
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Return a norm of the matrices in two dimensions: "fro", "nuc", or 1, 2 or inf with either sign."""
    require_matrices("linalg.matrix_norm", input)
    input, axes = in_norm_dtype("linalg.matrix_norm", input, dtype), wrap_dims(dim, input.dim())
    if len(axes) != 2:
        raise RuntimeError(f"linalg.matrix_norm: dim must be a 2-tuple. Got {dim}")
    if ord == "fro":
        return vector_norm(input, 2, axes, keepdim)
    if ord != "nuc" and (isinstance(ord, str) or abs(ord) not in (1, 2, math.inf)):
        raise RuntimeError(f"linalg.matrix_norm: Order {ord} not supported.")
    matrices = input.movedim(axes, (-2, -1))
    sizes = svdvals(matrices) if ord in ("nuc", 2, -2) else vector_norm(matrices, 1, -2 if ord in (1, -1) else -1)
    if isinstance(ord, str) or (ord > 0 and not sizes.shape[-1]):
        result = sizes.sum(-1)
    else:
        result = sizes.amax(-1) if ord > 0 else sizes.amin(-1)
    return result.reshape([1 if axis in axes else size for axis, size in enumerate(input.shape)]) if keepdim else result


@op
def linalg_norm(
    input: Tensor,
    ord: Order = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Return a vector norm over one dimension, or a matrix norm over two. By default, the 2-norm of all elements."""
    axes = range(input.dim()) if dim is None else wrap_dims(dim, input.dim())
    if len(axes) not in (1, 2) and (dim is not None or ord is not None):
        raise RuntimeError(f"linalg.norm: expected one or two dimensions to take the norm over, but got {len(axes)}")
    if isinstance(ord, str) or (ord is not None and len(axes) == 2):
        return matrix_norm(input, ord, axes, keepdim, dtype=dtype)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


@op
def norm(
    input: Tensor,
    p: Order = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """Return the `p`-norm of the elements along `dim`, or with "nuc" the sum of a matrix's singular values."""
    if not isinstance(p, str) or p == "fro":
        return vector_norm(input, 2 if p is None or isinstance(p, str) else p, dim, keepdim, dtype=dtype)
    return linalg_norm(input, p, dim, keepdim, dtype=dtype)


def norm_method(
    input: Tensor,
    p: Order = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """Return the `p`-norm of the elements along `dim`, or with "nuc" the sum of a matrix's singular values."""
    return norm(input, p, dim, keepdim, dtype=dtype)


@op
def frobenius_norm(input: Tensor, dim: Dims, keepdim: bool = False, *, out: Tensor | None = None) -> Tensor:
    """Return the 2-norm of the elements along one or two dimensions."""
    return linalg_norm(input, None, dim, keepdim)


@op
def nuclear_norm(input: Tensor, dim: Dims = None, keepdim: bool = False, *, out: Tensor | None = None) -> Tensor:
    """Return the sum of a matrix's singular values."""
    return linalg_norm(input, "nuc", dim, keepdim)


@op
def cond(input: Tensor, p: Order = None, *, out: Tensor | None = None) -> Tensor:
    """Return the condition number in the `p`-norm, by default the ratio of the extreme singular values."""
    by_singular_values = p is None or p in (2, -2)
    require_factorable("linalg.cond", input, square=not by_singular_values)
    if not input.numel():
        return input.new_zeros(input.shape[:-2], dtype=input.dtype.to_real())
    if p is None or by_singular_values:
        values = svdvals(input)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    inverse, info = inv_ex(input)
    singular = info != 0
    product = matrix_norm(input, p) * matrix_norm(inverse.masked_fill(singular[..., None, None], 0), p)
    return product.masked_fill(singular, math.inf)
