"""Sums, norms and softmax over the stored entries."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jtensor._core.dispatch.arguments import wrap_dim
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.sparse.attributes import required_pattern
from jtensor._ops.sparse.entries import (
    build,
    in_layout,
    merged,
    merged_entries,
    pattern_of,
    rows_of,
    summed,
    values_of,
    with_full_gradient,
)
from jtensor._ops.sparse.pattern import coo_pattern, on_device
from jtensor._types import dtypes, formats

Dims = int | Sequence[int] | None


def _axes(input: Tensor, dim: Dims) -> list[int]:
    given = [dim] if isinstance(dim, int) else dim or range(input.dim())
    axes = sorted(wrap_dim(each, input.dim()) for each in given)
    if len(set(axes)) < len(axes):
        raise RuntimeError(f"a dim appears multiple times in the list of dims {list(given)}")
    return axes if input.dim() else []


def sum_of_entries(input: Tensor, dim: Dims, keepdim: bool, dtype: dtypes.dtype | None) -> Tensor:
    """Sum, with a gradient for the stored entries only. The result is dense if no sparse dimension is left."""
    pattern, axes, values = required_pattern(input, "sum"), _axes(input, dim), values_of(input)
    indexed = len(pattern.sizes)
    values = values.to(dtype or (values.dtype if values.dtype in dtypes.INEXACT else dtypes.int64))
    if inner := [axis - indexed + 1 for axis in axes if axis >= indexed]:
        values = values.sum(inner, keepdim, dtype=values.dtype)
    kept = [axis for axis in range(indexed) if keepdim or axis not in axes]
    if not kept or (pattern.is_coo and set(kept) <= set(axes)):
        return values.sum(0, dtype=values.dtype)[(None,) * len(kept)]
    positions = pattern.positions[kept] * np.array([[axis not in axes] for axis in kept])
    left = coo_pattern(positions, tuple(1 if axis in axes else pattern.sizes[axis] for axis in kept), input.device)
    return in_layout(*merged(left, values), pattern if keepdim else formats.sparse_coo, "SumBackward1")


def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    shape, axes = input.shape, _axes(input, dim)
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
    return with_full_gradient(
        lambda x: sum_of_entries(x, dim, keepdim, dtype),
        "SumBackward0",
        (input, lambda grad: grad.to_dense().reshape(kept).expand(shape)),
    )


def any_entry(input: Tensor) -> Tensor:
    return merged_entries(input)[1].any()


def norm(input: Tensor, p: Any = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    p = 2 if p in ("fro", None) else p
    if keepdim or len(_axes(input, dim)) < input.dim() or isinstance(p, str) or p < 0:
        raise NotImplementedError("the norm of a sparse tensor is over all elements, for p >= 0, and without keepdim")
    values = merged_entries(input)[1].flatten()
    return (values if len(values) else values.new_zeros(1)).norm(p, dtype=dtype)


def softmax(input: Tensor, dim: int, dtype: dtypes.dtype | None, log: bool) -> Tensor:
    """Elements that are not stored count as minus infinity."""
    required_pattern(input, "softmax", formats.sparse_coo)
    pattern, values = merged_entries(input if dtype is None else input.to(dtype))
    axis, indexed = wrap_dim(dim, input.dim()), len(pattern.sizes)
    name = f"Sparse{'Log' * log}SoftmaxBackward0"
    if axis >= indexed or not pattern.count:
        return build(pattern, (values.log_softmax if log else values.softmax)(max(axis - indexed + 1, 0)), name)
    step = math.prod(pattern.sizes[axis + 1 :])
    lines, owners = np.unique(pattern.keys - pattern.positions[axis] * step, return_inverse=True)
    spread = on_device(owners, input.device).view(-1, *[1] * (values.dim() - 1)).expand_as(values)
    peaks = values.new_full((len(lines), *values.shape[1:]), -math.inf).scatter_reduce(
        0, spread, values.detach(), "amax"
    )
    shifted = values - rows_of(peaks, owners)
    totals = rows_of(summed(shifted.exp(), owners, len(lines)), owners)
    return build(pattern_of(input).groups.pattern, shifted - totals.log() if log else shifted.exp() / totals, name)
