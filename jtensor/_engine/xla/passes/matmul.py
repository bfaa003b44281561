"""Rewrites of the matmuls that XLA's CPU code is slow at, mostly since it would transpose a large operand."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array, lax

from jtensor._engine.platform import jax_compat
from jtensor._engine.tracing.trace import in_memory, transposed_in_memory

LARGE_WEIGHT = 2**16  # elements
MAX_THIN_COLUMNS = 32  # columns up to which transposing an operand costs less than reading it across its rows
MAX_SWAPPED_ROWS = 32  # with more, packing the weight costs less than transposing the result


def rewritten(x: Array, y: Array, *, dimension_numbers: lax.DotDimensionNumbers, **params: Any) -> Array | None:
    (left, right), (batch, other_batch) = dimension_numbers
    count, dot = len(left), functools.partial(lax.dot_general_p.bind, **params)
    if batch and tuple(batch) == tuple(other_batch) == tuple(range(len(batch))) and max(x.shape[: len(batch)]) == 1:
        summed = tuple(tuple(axis - len(batch) for axis in each) for each in (left, right))
        one = dot(lax.squeeze(x, batch), lax.squeeze(y, batch), dimension_numbers=(summed, ((), ())))
        return lax.expand_dims(one, batch)
    if batch or not 0 < count < min(x.ndim, y.ndim):
        return None
    if not jax_compat.KEEPS_BARRIERS:  # old versions fail on a barrier between a matmul and its transpose
        return None
    if tuple(left) == tuple(right) == tuple(range(count)):
        return _over_rows(dot, x, y, count)
    if (*left, *right, y.ndim) == (x.ndim - 1, 1, 2):
        return _by_large_weight(dot, x, y)
    return None


def bfloat16_matvec(x: Array, y: Array, *, dimension_numbers: lax.DotDimensionNumbers, **params: Any) -> Array | None:
    """YNNPACK's sum of products reads a bfloat16 weight as it is. Its matmul of one row takes ten times as long.

    The result bypasses the passes, whose barriers would write the products to memory.
    """
    (left, right), (batch, _) = dimension_numbers
    if batch or len(left) != 1 or y.ndim != 2 or x.size != x.shape[left[0]] or y.size < LARGE_WEIGHT // 4:
        return None
    row, weight = lax.optimization_barrier((x.reshape(-1).astype(np.float32), y))
    sums = (weight.astype(np.float32) * lax.expand_dims(row, (1 - right[0],))).sum(right[0])
    result = lax.optimization_barrier(sums).astype(params["preferred_element_type"] or x.dtype)
    return result.reshape(*(1,) * (x.ndim - 1), -1)


def _by_large_weight(dot: Callable[..., Array], x: Array, weight: Array) -> Array | None:
    """`x @ weight.T`, for which XLA transposes the right operand: so with few rows in `x`, swap the operands."""
    rows = math.prod(x.shape[:-1])
    if not 2 <= rows <= MAX_SWAPPED_ROWS or 2 * rows * sum(weight.shape) >= weight.size or weight.size < LARGE_WEIGHT:
        return None
    result = dot(weight, x.reshape(rows, x.shape[-1]), dimension_numbers=(((1,), (1,)), ((), ())))
    return transposed_in_memory(in_memory(result)).reshape(*x.shape[:-1], len(weight))


def _over_rows(dot: Callable[..., Array], x: Array, y: Array, count: int) -> Array | None:
    """Sum over the first `count` axes of both operands, as the gradient of a weight does.

    Left alone, XLA transposes the left operand if it has over two axes, however large, and is slow if it is the wider.
    """
    rows, left, right = math.prod(x.shape[:count]), x.shape[count:], y.shape[count:]
    x, y = x.reshape(rows, math.prod(left)), y.reshape(rows, math.prod(right))
    swapped = x.shape[1] >= 2 * y.shape[1] and rows >= 4 * y.shape[1]
    x, y = (y, x) if swapped else (x, y)
    if x.shape[1] <= MAX_THIN_COLUMNS:
        result = dot(transposed_in_memory(x), y, dimension_numbers=(((1,), (0,)), ((), ())))
    elif swapped or count > 1:
        result = dot(x, y, dimension_numbers=(((0,), (0,)), ((), ())))
    else:
        return None
    if swapped or x.shape[1] <= MAX_THIN_COLUMNS:
        result = in_memory(result)  # or XLA would swap the operands to save a transpose that follows
    return (transposed_in_memory(result) if swapped else result).reshape(left + right)
